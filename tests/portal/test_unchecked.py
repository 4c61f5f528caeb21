"""A review whose runs compared no value, or were cut short by the host."""

import pytest

from portal import workflow
from portal.core.upgrade import migrated
from portal.rejections.models import Rejection
from portal.reviews.models import Revision
from runner.results.evidence import Status
from runner.system.errors import Failure
from tests.evidence import ladder_records
from tests.portal.reviewing import claim, report
from tests.portal.test_pages import text
from tests.runners import new_claim

MISSING = "absent_package is missing."


def lacking_a_package(revision):
    records = ladder_records("build", Status.SKIPPED, submission=revision.submission_id)
    records[1] = records[1].model_copy(update={"summary": MISSING, "failure": Failure(problem=MISSING)})
    return records


@pytest.fixture
def unchecked(revision, runner):
    report(claim(runner, "cpu"), lacking_a_package(revision))
    revision.refresh_from_db()
    return revision


def test_it_has_its_own_words_everywhere_and_is_no_rejection(unchecked, signed_in):
    why = f"No value was compared with the reference. {MISSING}"
    for page in ("/reviews/1/", "/"):
        assert "Nothing checked" in text(signed_in, page)
    for page in ("/", "/reviews/1/badge.svg"):
        assert "nothing checked" in text(signed_in, page)
    for page in ("/reviews/1/", "/", "/?format=csv", "/reviews/1/export.md"):
        assert "No value was compared with the reference." in signed_in.get(page).getvalue().decode(), page
    result = signed_in.get("/api/v1/reviews/1/revisions/1").json()
    assert (result["verdict"], result["unchecked"]) == ("incomplete", why)
    assert signed_in.get("/api/v1/reviews").json()["results"][0]["latest"]["unchecked"] == why
    assert not Rejection.objects.exists()


def test_its_timed_rungs_are_not_queued(revision, runner):
    attempt = claim(runner, "cpu", tags=["language:c"])  # Such a runner leaves the timed rungs to another.
    report(attempt, lacking_a_package(revision))
    assert not revision.jobs.filter(state="queued").exists()


def test_it_can_be_run_again_to_a_verdict(unchecked, user, run):
    workflow.measure_again(unchecked, user)
    run()
    assert Revision.objects.values_list("verdict", "unchecked").get() == ("eligible", "")


def test_one_that_an_earlier_release_stored_is_marked(unchecked):
    Revision.objects.update(unchecked="")
    migrated.send(None)
    assert Revision.objects.get().unchecked == unchecked.unchecked != ""


def test_a_killed_run_is_tried_again_on_the_same_cases_and_at_most_three_times(revision, user, api):
    def attempt(*stop):
        assignment = api("claim", new_claim()).json()
        for each in ladder_records(*stop, submission=revision.submission_id):
            killed = Failure(problem="Killed.", is_host_fault=True) if each.status is Status.INVALID else None
            api(f"attempts/{assignment['attempt']}/evidence", each.model_copy(update={"failure": killed}))
        return assignment["seed"]

    assert [attempt("boundaries", Status.INVALID) for _ in range(3)] == [None, 7, 7]
    assert not api("claim", new_claim()).content
    assert not Rejection.objects.exists()
    workflow.measure_again(revision, user)
    assert attempt("numerics", Status.SKIPPED) == 7
    workflow.measure_again(revision, user)
    assert attempt() is None
