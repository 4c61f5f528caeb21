"""Backups, and the data folders of earlier releases, through the real commands. PostgreSQL's need a test server."""

import json
import sqlite3
import threading
import zipfile
from contextlib import closing

import psycopg
import pytest

from tests import kept
from tests.kernels import example
from tests.system.homes import Home, rows, unzipped

pytestmark = pytest.mark.slow

OLDEST = kept.FOLDER / "a60d87a.zip"
# They are worked out on each request, and a later release may word them otherwise.
_WORDING = {"text", "standing", "headline"}


def lost(before, after, path=""):
    """Where `after` lacks or has changed what `before` held. It may have more keys."""
    if isinstance(before, dict) and isinstance(after, dict):
        return [
            each for key in before.keys() - _WORDING for each in lost(before[key], after.get(key, ...), f"{path}/{key}")
        ]
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return [each for at, old in enumerate(before) for each in lost(old, after[at], f"{path}/{at}")]
    return [] if before == after else [f"{path}: {before!r:.80} is now {after!r:.80}"]


def assert_is_whole(http, name):
    answers = kept.answers(name)
    now = {path: http.get(f"/api/v1/{path}").text.replace(str(http.base_url), "") for path in answers}
    assert lost(answers, {path: json.loads(text) for path, text in now.items()}) == []
    reviews = [f"/{path}/" for path in answers if path.removeprefix("reviews/").isdecimal()]
    pages = ["/", "/rejections/", "/insights/", "/profiles/1/", "/targets/kept-h100/", "/targets/tiny-cpu/heads/1/"]
    for page in (*reviews, *pages, "/targets/qwen3-8b-h100/", "/operators/rms_norm/"):
        assert http.get(page).status_code == 200, page
    assert http.get("/api/v1/search?q=%22eps+belongs+under%22").json()["results"][0]["kind"] == "rejection"
    assert "eps belongs under the root." in http.get("/api/v1/audit?kind=decision").text
    # It carries on, with numbers that follow the old ones.
    made = http.post("/api/v1/reviews", json={"files": dict(example("rms_norm/c").files)})
    assert made.json()["id"] == len(reviews) + 1


@pytest.mark.parametrize("name", kept.names())
def test_a_kept_folder_opens_whole(name, tmp_path):
    home = unzipped(kept.FOLDER / f"{name}.zip", tmp_path / "home")
    before = rows(home.sqlite)
    assert all(each["data"]["format"] for each in before["jobs_evidence"] + before["jobs_survey"])
    with home.serving() as http:
        after = rows(home.sqlite)
        assert_is_whole(http, name)
    for runner in before["jobs_runner"]:
        runner.pop("is_registered", None)  # It told runners of an older protocol apart, and a migration drops it.
    own = [table for table in before if not table.startswith(("search_", "django_", "auth_permission", "people_token"))]
    assert lost({table: before[table] for table in own}, after) == []


def test_a_backup_taken_while_people_write_is_whole_and_replaces_nothing_unasked(tmp_path):
    home, backup, threads = Home(tmp_path / "home"), tmp_path / "backup.zip", "/api/v1/reviews/1/threads"
    home.run("restore", OLDEST)
    (home.path / "later" / "release").mkdir(parents=True)
    (home.path / "later" / "release" / "file").write_text("Unknown to the backup's code.")
    with closing(sqlite3.connect(home.sqlite)) as database, database:
        columns = "owner_id, action, page, fields, files, created_at"
        kept_form = """1, '/', '/', '[["body", "Never sent"]]', '[]', datetime()"""
        database.execute(f"INSERT INTO people_keptform ({columns}) VALUES ({kept_form})")
    acknowledged = back_up_under_writes(home, backup, threads)
    assert backup.stat().st_mode & 0o777 == 0o600
    assert "exists" in home.run("backup", backup, status=1)
    assert rows(home.sqlite)["people_keptform"]
    assert b"Never sent" not in unzipped(backup, tmp_path / "opened").sqlite.read_bytes()

    other = Home(tmp_path / "other")
    other.run("restore", backup)
    assert_is_one_instant(restored := rows(other.sqlite), acknowledged)
    for name in ("secret-key", "later/release/file"):
        assert (other.path / name).read_text() == (home.path / name).read_text()

    assert "already holds data" in other.run("restore", OLDEST, status=1)
    assert rows(other.sqlite) == restored
    assert "replaced" in other.run("restore", OLDEST, "--replace")
    (aside,) = (other.path / "replaced").iterdir()
    assert rows(aside / "headroom.sqlite3") == restored != rows(other.sqlite)
    assert (aside / "later").exists()
    assert not (other.path / "later/release/file").exists()


def back_up_under_writes(home, backup, threads):
    """Returns how many comments were acknowledged before it began."""
    stop, said = threading.Event(), []
    with home.serving() as http:

        def write():
            while not stop.wait(0.2):
                said.append(http.post(threads, json={"body": "Meanwhile"}).status_code)

        said.append(http.post(threads, json={"body": "Meanwhile"}).status_code)
        (writer := threading.Thread(target=write)).start()
        try:
            assert "Stop it first" in home.run("restore", OLDEST, "--replace", status=1)
            acknowledged = len(said)
            home.run("backup", backup)
        finally:
            stop.set()
            writer.join()
    assert set(said) == {201}
    return acknowledged


def assert_is_one_instant(tables, acknowledged):
    comments = len(tables["reviews_comment"])
    assert sum(each["body"] == "Meanwhile" for each in tables["reviews_comment"]) >= acknowledged
    assert sum(each["kind"] == "commented" for each in tables["reviews_event"]) == comments
    assert sum(each["kind"] == "comment" for each in tables["search_document"]) == comments


def test_data_goes_from_sqlite_to_postgresql_and_back_unchanged(postgres, tmp_path):
    first, second = Home(tmp_path / "first"), Home(tmp_path / "second", postgres)
    first.run("restore", OLDEST)
    second.run("restore", first.path)
    assert not second.sqlite.exists()
    second.run("backup", tmp_path / "back.zip")
    assert rows(unzipped(tmp_path / "back.zip", tmp_path / "back").sqlite) == rows(first.sqlite)
    with second.serving() as http:
        assert_is_whole(http, OLDEST.stem)
        assert "another HEADROOM_HOME" in Home(tmp_path / "third", postgres).run(
            "restore", OLDEST, "--replace", status=1
        )

    acknowledged = back_up_under_writes(second, tmp_path / "busy.zip", "/api/v1/reviews/1/threads")
    first.run("restore", tmp_path / "busy.zip", "--replace")
    assert_is_one_instant(rows(first.sqlite), acknowledged)
    assert "(comment)" in first.run("search", '"Meanwhile"')

    assert "already holds data" in Home(tmp_path / "third", postgres).run("restore", OLDEST, status=1)
    with closing(sqlite3.connect(first.sqlite)) as database, database:
        database.execute("UPDATE reviews_review SET operator = printf('%.200c', 'x')")
    assert "refused a row of reviews_review" in second.run("restore", first.path, "--replace", status=1)
    with psycopg.connect(postgres) as server:
        assert server.execute("SELECT count(*) FROM reviews_comment").fetchone()[0] > acknowledged


def test_a_backup_that_cannot_be_restored_says_why_and_changes_nothing(tmp_path):
    home, later = unzipped(OLDEST, tmp_path / "home"), unzipped(OLDEST, tmp_path / "later")
    with closing(sqlite3.connect(later.sqlite)) as database, database:
        database.execute("INSERT INTO django_migrations VALUES (999, 'reviews', '9999_later', '2030-01-01')")
    (tmp_path / "cut").write_bytes(OLDEST.read_bytes()[:200_000])
    for name, files in {
        "escaping": {"headroom.sqlite3": "", "../escaped": ""},
        "newer": {"headroom.sqlite3": "", "backup.json": '{"format": 2}'},
        "garbled": {"headroom.sqlite3": "no database" * 100},
    }.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for each in files.items():
                archive.writestr(*each)
    before = rows(home.sqlite)
    causes = {
        "cut": "cannot be read",
        "escaping": "outside",
        "newer": "format 2",
        "garbled": "damaged",
        "later": "later",
    }
    for name, cause in causes.items():
        assert cause in home.run("restore", tmp_path / name, "--replace", status=1).replace(str(tmp_path / name), "")
    assert rows(home.sqlite) == before
    assert not [each for each in home.path.iterdir() if each.is_dir() or each.name == "escaped"]
