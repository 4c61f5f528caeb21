"""Evidence of weaker checks than today's."""

import pytest

from portal import workflow
from portal.jobs.models import Evidence
from portal.jobs.queries import progress_of
from portal.workflow import jobs
from runner.ladder.rungs import LADDER, RUNGS, TIMED_RUNGS
from runner.results.evidence import Status
from tests.evidence import record
from tests.portal.reviewing import blocking, claim
from tests.portal.test_decisions import post
from tests.portal.test_pages import text

WEAKER = LADDER.model_copy(update={"version": 1})


def from_before_versions():
    for row in Evidence.objects.all():
        del row.data["ladder"]["version"]
        row.data.pop("checked", None)
        row.save()


def test_an_open_revision_is_run_again_before_it_is_accepted(revision, run, user, signed_in):
    run()
    from_before_versions()
    stored = list(Evidence.objects.order_by("pk").values())
    post(signed_in, revision, "save")
    assert (progress_of(revision).verdict, blocking(revision, user)) == ("eligible", ["evidence"])
    assert "judged by version 1 of the checks" in text(signed_in, revision.get_absolute_url())
    assert "by weaker checks" in signed_in.get(f"/reviews/{revision.review_id}/badge.svg").text
    assert signed_in.get(f"/api/v1/reviews/{revision.review_id}/revisions/1").json()["has_weaker_checks"]
    with pytest.raises(workflow.NotAllowed, match="It is being run again"):
        workflow.accept(revision, user)
    assert run().job.rungs == RUNGS
    assert "Pooled" not in progress_of(revision).rungs["serving"].summary
    workflow.accept(revision, user)
    assert list(Evidence.objects.order_by("pk").values())[: len(stored)] == stored


@pytest.mark.parametrize(("status", "verdict"), [(Status.SKIPPED, "incomplete"), (Status.FAIL, "rejected")])
def test_an_old_pass_does_not_stand_in_for_a_new_one(revision, run, user, status, verdict):
    run()
    from_before_versions()
    workflow.measure_again(revision, user)
    run("boundaries", status=status)
    assert progress_of(revision).verdict == verdict


def test_an_old_failure_stands(revision, run, user):
    run("numerics")
    from_before_versions()
    progress = progress_of(revision)
    assert (progress.verdict, progress.has_weaker_checks) == ("rejected", False)
    assert not workflow.can_measure_again(progress)


def test_a_timing_that_was_queued_before_the_upgrade_begins_with_the_checks(revision, run, user):
    run()
    workflow.measure_again(revision, user)
    assert progress_of(revision).pending[0].rungs == TIMED_RUNGS
    from_before_versions()
    assert run().job.rungs == RUNGS


def test_a_runner_with_weaker_checks_adds_no_evidence(revision, runner):
    assert claim(runner, "cpu", ladder=WEAKER) is None
    with pytest.raises(jobs.Refused, match="same release"):
        jobs.record(claim(runner, "cpu"), record("manifest", submission=revision.submission_id, ladder=WEAKER))
