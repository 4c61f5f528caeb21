import re

import pytest

from kernels import operators
from kernels.targets import HARDWARE
from knowledge import catalog
from portal import workflow
from portal.jobs.queries import progress_of
from portal.pages.reviews.checklist_facts import facts
from portal.reviews.checklists import template
from portal.reviews.models import Checklist
from portal.workflow import NotAllowed
from tests.portal.reviewing import ALL_YES, blocking, kinds, revise
from tests.portal.test_pages import text


def send(client, revision, action="autosave", **fields):
    fields = {name.replace("_", "-", 1): value for name, value in fields.items()}
    digest = template.template_for(revision).digest
    return client.post(f"{revision.get_absolute_url()}checklist", {"template": digest, "action": action} | fields)


@pytest.fixture
def reword(monkeypatch):
    def reword():
        source = template._source.__wrapped__()
        source["version"] += 1
        source["questions"][0]["points"][0]["text"] = "Newly worded."
        monkeypatch.setattr(template, "_source", lambda: source)

    return reword


@pytest.mark.parametrize("operator", operators.names())
def test_every_operator_has_points_of_its_own_with_evidence_and_an_article(revision, operator):
    known = facts(revision, progress_of(revision))
    for hardware in HARDWARE.values():
        composed = template.compose(operator, hardware)
        assert len(composed.questions) == 6
        assert {point.scope for point in composed.points.values()} == {"", operator, hardware.kind}
        for point in composed.points.values():
            assert point.shows in known if point.shows else point.rungs
            slug, section = point.article.split("#")
            headings = re.findall(r"^## (.+)", catalog.articles()[slug].markdown, re.MULTILINE)
            assert section in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_evidence_and_the_article_stand_beside_a_point(signed_in, revision, run):
    run("numerics")
    beside = text(signed_in, revision.get_absolute_url()).split('id="on-eps"')[1].split("</div>")[0]
    assert "numerics: fail" in beside
    assert "/knowledge/rms-norm/#how-it-goes-silently-wrong" in beside


def test_answers_save_one_at_a_time_and_make_few_events(signed_in, revision):
    send(signed_in, revision, answer_tails="yes")
    assert b"2 of " in send(signed_in, revision, answer_eps="yes", note_eps="Line 12.").content
    saved = Checklist.objects.get()
    assert (saved.answers, saved.notes) == ({"tails": "yes", "eps": "yes"}, {"eps": "Line 12."})
    assert kinds(revision.review) == ["submitted", "answered"]


def test_not_applicable_needs_a_note_and_no_is_never_complete(revision, user, run):
    run()
    for answers, notes, blocked in (
        (ALL_YES | {"tails": "n/a"}, {}, ["checklist"]),
        ({}, {"tails": "It has no blocks."}, []),
        ({"eps": "no"}, {"eps": "Outside the root."}, ["checklist"]),
    ):
        workflow.save_checklist(revision, user, answers, notes)
        assert blocking(revision, user) == blocked


@pytest.mark.parametrize(
    ("answers", "notes"), [({"x": "yes"}, {}), ({"eps": "maybe"}, {}), ({}, {"eps": "x" * 1001}), ({}, {"eps": "\0"})]
)
def test_what_is_no_answer_is_refused(revision, user, answers, notes):
    with pytest.raises(NotAllowed):
        workflow.save_checklist(revision, user, answers, notes)
    assert not Checklist.objects.exists()


def test_a_new_revision_makes_answers_stale_until_they_are_confirmed(signed_in, revision, user, run):
    workflow.save_checklist(revision, user, ALL_YES)
    second = revise(revision)
    run()
    assert blocking(second, user) == ["checklist"]
    assert "Stale, on revision 1" in text(signed_in, second.get_absolute_url())
    send(signed_in, second, "carry")
    assert blocking(second, user) == []


def test_a_refused_form_keeps_what_was_typed(signed_in, revision):
    revise(revision)
    page = send(signed_in, revision, "save", note_eps="A long thought.").content.decode()
    assert "There is a newer revision. Look" in page
    assert 'value="A long thought."' in page


def test_old_answers_keep_their_wording_and_do_not_carry_to_a_new_one(signed_in, revision, user, reword):
    workflow.save_checklist(revision, user, ALL_YES)
    reword()
    assert "Newly worded." not in text(signed_in, revision.get_absolute_url())
    carried = workflow.carry_over(revise(revision), user)
    assert [point.text for point in carried.status.unanswered] == ["Newly worded."]


def test_answers_to_a_page_that_was_since_reworded_are_refused(signed_in, revision, reword):
    opened = template.template_for(revision).digest
    reword()
    assert b"was reworded" in send(signed_in, revision, template=opened, answer_own_code="yes").content
    assert not Checklist.objects.exists()
