"""The field's rejections: the shipped records, their life across releases, and their labels."""

import json
import re
from collections import Counter
from datetime import date

import pytest
import yaml
from django.db import connection

from kernels import operators
from portal import workflow
from portal.audit.models import Entry
from portal.bundles import field, samples
from portal.bundles.addresses import reserve
from portal.library import skill
from portal.overview import insights
from portal.people.roles import Role
from portal.rejections import queries, services
from portal.rejections.models import Hold, Rejection
from portal.rejections.threads import thread_of
from portal.search import queries as search
from portal.search import similar
from tests.commands import command
from tests.kernels import example
from tests.people import browser, person, program
from tests.portal.past_reviews import ON_A_GPU, elsewhere, exported

LINK = "https://github.com/example/engine/pull/1"
LABEL = "reported by Example, not measured here"


def record(number, **changes):
    return {
        "title": f"Zeppelin tiles {number}",
        "link": f"https://github.com/example/engine/pull/{number}",
        "project": "Example",
        "date": "2026-03-01",
        "outcome": "closed",
        "operator": "rms_norm",
        "also": ["rope"],
        "hardware": "H100",
        "model": "Qwen3-8B",
        "hypothesis": "Wider zeppelin tiles hide the latency of loads.",
        "figures": "A made-up 2% slower.",
        "cause": "slower",
        "conclusion": "The tiles spill.",
        "retry_when": "Registers are more plentiful.",
    } | changes


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Starts a release that ships these made-up records."""
    monkeypatch.setattr(field, "FOLDER", tmp_path)

    def release(*records):
        (tmp_path / "made-up.yaml").write_text(yaml.safe_dump(list(records)))
        field.keep_current()
        return list(field.loaded())

    return release


def test_the_shipped_records_are_sound_and_cover_every_operator():
    records = field.shipped()
    assert len(records) >= 100
    assert {each.operator for each in records} == set(operators.names())
    assert [thread for thread, count in Counter(thread_of(each.link) for each in records).items() if count > 1] == []
    for each in records:
        assert re.fullmatch(r"https://github\.com/[\w.-]+/[\w.-]+/(pull|issues|discussions)/\d+", each.link)
        assert set(each.also) <= set(operators.names()) - {each.operator}, each.link
        assert not re.search(r"(?<!\w)@[A-Za-z]", each.model_dump_json()), each.link
        assert date(2020, 1, 1) < each.date, each.link
    field.keep_current()
    assert search.search("", search.Filters(source="field")).count() == len(records)
    for rejection in field.loaded():  # A reviewer can save each without changing it.
        form = services.form_for(rejection, services.form_for(rejection).initial)
        assert (form.errors, form.changed_data) == ({}, []), rejection.link


def test_a_later_release_updates_them_and_keeps_addresses_pins_and_edits(release, user):
    edited, pinned, deleted, _ = release(*map(record, (1, 2, 3, 4)))
    services.conclude(edited, user, retry_when="Ours.", date=date(2026, 1, 1), link="https://example.org/another")
    services.pin(pinned, user)
    services.delete(deleted, user)
    now = release(record(5), record(1, retry_when="Theirs.", figures="Corrected walrus."), record(3))
    assert [each.title[-1] for each in now] == ["1", "2", "5"]
    assert (now[:2], now[1].pinned_by) == ([edited, pinned], user)
    assert (now[0].retry_when, now[0].created_at.month, now[0].link) == ("Ours.", 1, LINK)
    assert now[0].attribution == f"model-written, edited here; {LABEL}"
    assert [hit.document.rejection for hit in search.search("walrus")] == [edited]
    assert Entry.objects.first().text == "updated the field's rejections: 1 added, 1 corrected, 1 withdrawn"
    entries = Entry.objects.count()
    field.keep_current()
    assert (list(field.loaded()), Entry.objects.count()) == (now, entries)


def test_they_stay_removed_and_come_back_as_they_were(release, user):
    first, second = release(record(1), record(2))
    services.conclude(services.pin(first, user), user, conclusion="Ours.", date=date(2026, 1, 1))
    assert "no sample history" in samples.remove()
    assert field.loaded().count() == 2
    field.remove()
    assert (release(record(1), record(2), record(3)), search.search("zeppelin").count()) == ([], 0)
    if connection.vendor == "sqlite":  # As after a restore, or a migration that rebuilds the table.
        connection.cursor().execute("DELETE FROM sqlite_sequence")
    reserve()
    assert elsewhere(user, "Recorded meanwhile").pk > second.pk
    assert field.load() == "Loaded 3 of the field's rejections."
    back = list(field.loaded())
    assert (back[:2], back[0].pinned_by, back[0].concluded_by) == ([first, second], user, user)
    assert (back[0].conclusion, back[0].created_at.month) == ("Ours.", 1)


def test_a_portal_that_wants_no_examples_gets_none_of_them():
    field.keep_current(may_load=False)
    assert not Rejection.objects.exists()


def test_each_place_that_shows_one_says_whose_it_is(release, user, signed_in):
    (shipped,) = release(record(1))
    idea = {"operator": "rope", "hypothesis": shipped.hypothesis}
    paths = [shipped.get_absolute_url(), "/search/?q=zeppelin", "/rejections/", "/rejections/?operator=rope"]
    paths += ["/operators/rms_norm/", "/operators/rope/", "/hardware/hopper/", "/models/qwen3/"]
    pages = [*map(signed_in.get, paths), signed_in.post("/rejections/similar", idea)]
    assert all(shipped.figures in page.text for page in pages if page.request["PATH_INFO"] != "/search/")
    review = signed_in.get(workflow.submit(example("rms_norm/c"), user).get_absolute_url()).text
    assert re.search(f"Model-written.*{LABEL}", review.partition('class="tried"')[2].partition("</p>")[0])
    services.pin(shipped, user)
    for page in [*pages, signed_in.get("/reading-list/?operator=rope"), signed_in.get("/operators/rope/")]:
        text, path = page.text, page.request["PATH_INFO"]
        assert (LABEL in text, "model-written" in text.lower(), f'href="{LINK}"' in text) == (True,) * 3, path
        assert not re.search("Draft<|lacks a conclusion|Concluded by|Confirm", text), path
    api = program()
    answer = api.get("rejections?operator=rope&source=field").json()["results"][0]
    assert (answer["source"], answer["is_model_written"], answer["operators"]) == ("field", True, ["rms_norm", "rope"])
    assert answer["concluded_by"] == "Headroom (model-written)"
    others = [answer, *(api.get(path).json() for path in ("search?q=zeppelin", "lessons?operator=rope"))]
    others += [exported(signed_in, path, q="zeppelin") for path in ("/search/", "/rejections/")]
    for text in [*map(json.dumps, others), skill.files("")["references/lessons/rope.md"].replace("\\", "")]:
        assert (f"model-written; {LABEL}" in text, LINK in text) == (True, True), text


def test_they_follow_the_teams_own_and_count_for_nothing(release, user, signed_in, monkeypatch):
    values = {"hypothesis": record(0)["hypothesis"], "date": date(2021, 1, 1)}
    ours = elsewhere(user, "Zeppelin tiles of ours", **values)
    before = insights.rejections_by_rung_and_cause(), signed_in.get("/").text.count("rejection")
    shipped = release(*map(record, range(1, 10)))
    assert (insights.rejections_by_rung_and_cause(), signed_in.get("/").text.count("rejection")) == before
    assert not queries.lacking_a_conclusion().exists()
    assert workflow.submit(example(ON_A_GPU), user).jobs.filter(is_held=True).count() == Hold.objects.count() == 0

    assert search.search("zeppelin tiles")[:1][0].document.rejection == ours
    assert similar.to_claim("rms_norm", values["hypothesis"])[0].rejection == ours
    assert program().get("rejections").json()["results"][0]["id"] == ours.pk
    hub = signed_in.get("/operators/rms_norm/").text
    assert hub.index(ours.title) < hub.index("Zeppelin tiles 9")
    monkeypatch.setattr("portal.pages.search.views._PAGE_SIZE", 4)

    def listed(**query):
        return [hit.document.rejection for hit in signed_in.get("/rejections/", query).context["page"]]

    assert [*listed(), *listed(page=2), *listed(page=3)] == [ours, *reversed(shipped)]
    assert (listed(source="team"), listed(source="imported"), listed(source="field")[0]) == ([ours], [], shipped[-1])


def test_only_a_reviewer_changes_one(release):
    (shipped,), api = release(record(1)), program(submitter := person("submitter", Role.SUBMITTER))
    assert api.send(f"rejections/{shipped.pk}", {"conclusion": "Mine."}, "patch").status_code == 403
    assert api.delete(f"rejections/{shipped.pk}").status_code == 403
    assert (
        browser(submitter).post("/reviews/imports/change", {"field": "remove", "confirmed": "yes"}).status_code == 403
    )


def test_the_commands_remove_load_and_label_them(release, monkeypatch):
    release(record(1))
    assert f"{LINK} (model-written; {LABEL})" in command("search", "zeppelin")
    assert json.loads(command("search", "zeppelin", "--json"))[0]["link"] == LINK
    with monkeypatch.context() as terminal:
        terminal.setattr("portal.site.commands.bundles._is_terminal", lambda: True)
        terminal.setattr("click.confirm", lambda question: False)
        assert "Nothing was changed" in command("field_rejections", "remove", status=1)
        assert "are removed" in command("field_rejections", "remove", "--yes")
    assert "Loaded 1" in command("field_rejections", "load")
    assert "are removed" in command("field_rejections", "remove")  # A script is not asked.
    assert str(Entry.objects.first()) == "A command removed the field's rejections: 1 in all"
