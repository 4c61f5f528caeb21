"""Keep a data folder of this release, or of the one in another checkout. Its runner judges three kernels on the CPU.

    python -m tests.kept.add NAME [--checkout DIR] [--start-from HOME]

It uses only the release's commands and API. Secrets are replaced by known ones, and paths of the machine are cut.
"""

import argparse
import gzip
import hashlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import closing
from pathlib import Path

import httpx
from django.contrib.auth.hashers import PBKDF2PasswordHasher

from benchmarks import portal
from tests import kept, traces

_PATH = re.compile(r"/(?:tmp|work|root|home|opt|usr|var)/[\w./-]*/")
_OF_A_REVIEW = ["", "/timeline", "/claims", "/threads", "/revisions"]
_OF_A_REVISION = ["/files", "/evidence", "/attempts", "/decisions", "/checklists"]


def use(site, http, checkout):
    def send(path, method="POST", /, **body):
        response = http.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json()

    def submit(example):
        folder = checkout / "kernels/operators" / example.replace("/", "/examples/")
        files = {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}
        review = send("reviews", files=files)["id"]
        site.wait(review, seconds=3600)
        return f"reviews/{review}", tomllib.loads(files["kernel.toml"])

    wrong, manifest = submit("rms_norm/c-eps-outside-root")
    thread = send(f"{wrong}/threads", body="Is **ε** inside the root? 🙂", path=manifest["entry"].split(":")[0], line=1)
    send(f"{wrong}/threads/{thread['id']}/replies", body="No:\n\n```c\nsqrtf(mean) + eps\n```")
    send(f"{wrong}/revisions/1/reject", conclusion="eps belongs under the root.", cause="wrong", rung="numerics")

    right, _ = submit("rms_norm/c")
    questions = http.get(f"{right}/revisions/1/checklists/mine").json()["questions"]
    answers = {point["key"]: "yes" for question in questions for point in question["points"]}
    send(f"{right}/revisions/1/checklists/mine", "PATCH", answers=answers)
    for _ in range(3):  # On a busy machine a first timing can be inconclusive.
        if http.get(f"{right}/revisions/1/blockers").json()["can_accept"]:
            break
        send(f"{right}/revisions/1/repeat")
        site.wait(right.removeprefix("reviews/"), seconds=3600)
    send(f"{right}/revisions/1/accept", conclusion="Accepted by the script that made this folder.")
    while http.get("targets/tiny-cpu/heads/1/survey").json()["activity"]:
        time.sleep(1)

    send(f"{submit('silu_mul/c')[0]}/withdraw", reason="Only an example.")
    send("drafts", title="A claim with no code yet", operator="rms_norm", claim=manifest["claim"])
    link = "https://example.org/pull/1"
    send("rejections", title="An example from elsewhere", link=link, operator="rope", cause="other", conclusion="None.")
    send("targets", like="qwen3-0.6b-h100", values={"name": "kept-h100"})


def upload_a_profile(site):
    with httpx.Client(base_url=site.url, trust_env=False) as http:
        for path, data, files in (
            ("/accounts/login/", {"username": "admin", "password": site.password}, None),
            ("/profiles/new/", {"title": "A made-up trace"}, {"file": traces.trace(traces.kernel("rms_norm", 0, 10))}),
        ):
            http.get(path)
            data |= {"csrfmiddlewaretoken": http.cookies["csrftoken"]}
            assert http.post(path, data=data, files=files).is_redirect


def record(http):
    paths = ["rejections", "notifications", "targets/kept-h100", "targets/tiny-cpu/heads/1/content"]
    paths += ["targets/tiny-cpu/heads", "targets/tiny-cpu/heads/1/survey", "targets/qwen3-8b-h100/heads/0/survey"]
    for review in http.get("reviews").json()["results"]:
        paths += [f"reviews/{review['id']}{each}" for each in _OF_A_REVIEW]
        paths += [f"reviews/{review['id']}/revisions/1{each}" for each in _OF_A_REVISION if review["latest"]]
    text = json.dumps({path: http.get(path).raise_for_status().json() for path in paths})
    return _PATH.sub(".../", text.replace(str(http.base_url).removesuffix("/api/v1/"), ""))


def scrub(home, clean):
    clean.mkdir()
    (clean / "secret-key").write_text("The key of a kept folder, which is no secret.")
    with closing(sqlite3.connect(home / "headroom.sqlite3")) as database:
        database.create_function("cut", 1, lambda text: _PATH.sub(".../", text))
        with database:
            database.execute("DELETE FROM django_session")
            password = PBKDF2PasswordHasher().encode(kept.PASSWORD, "a-kept-folders-salt-0123")
            database.execute("UPDATE auth_user SET password = ?", [password])
            database.execute("DELETE FROM people_token WHERE id > (SELECT min(id) FROM people_token)")
            database.execute("UPDATE people_token SET digest = ?", [hashlib.sha256(kept.TOKEN.encode()).hexdigest()])
            database.execute("UPDATE jobs_runner SET token_hash = 'revoked ' || id")
            for table in ("jobs_evidence", "jobs_survey"):
                database.execute(f"UPDATE {table} SET data = cut(data)")
        assert not (left := _PATH.findall("\n".join(database.iterdump()))), left
        database.execute("VACUUM INTO ?", [str(clean / "headroom.sqlite3")])


def add(name, checkout, start_from, scratch):
    home, clean, archive = scratch / "home", scratch / "clean", kept.FOLDER.resolve() / f"{name}.zip"
    if start_from:
        shutil.copytree(start_from, home, ignore=shutil.ignore_patterns("broker", "portal.json"))
    command = [sys.executable, "-c", "from portal.cli import main; main()"]
    environment = {"PYTHONPATH": str(checkout), "HEADROOM_ALLOW_SELF_REVIEW": "1"}
    with portal.running(home, "--no-examples", command=command, environment=environment) as site:
        headers = {"Authorization": f"Bearer {json.loads((home / 'portal.json').read_text())['token']}"}
        with httpx.Client(base_url=f"{site.url}/api/v1/", headers=headers, trust_env=False, timeout=120) as http:
            upload_a_profile(site)
            use(site, http, checkout)
            answers = record(http)
    scrub(home, clean)
    if (checkout / "portal/backups").exists():  # So later releases restore this one's backup.
        environment = os.environ | environment | {"HEADROOM_HOME": str(clean)}
        subprocess.run([*command, "backup", archive], env=environment, cwd=scratch, check=True)
    else:
        shutil.make_archive(archive.with_suffix(""), "zip", clean)
    (kept.FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(answers.encode(), mtime=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("--checkout", type=Path, default=kept.FOLDER.parents[1])
    parser.add_argument("--start-from", type=Path, help="a stopped portal's home, to be copied and added to")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        add(given.name, given.checkout.resolve(), given.start_from, Path(folder))
