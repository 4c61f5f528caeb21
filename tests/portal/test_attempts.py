import pytest

from portal import workflow
from portal.jobs.models import Attempt, Job
from portal.jobs.queries import progress_of
from portal.workflow import jobs
from runner.ladder.rungs import RUNGS
from runner.results.evidence import Status
from runner.worker.protocol import Assignment
from tests.evidence import ladder_records, served
from tests.kernels import example
from tests.portal.reviewing import claim, kinds
from tests.portal.test_pages import text
from tests.runners import new_claim


def test_a_cancelled_runner_is_refused_and_its_attempt_stays_in_view(signed_in, revision, api):
    attempt = api("claim", new_claim()).json()["attempt"]
    *before, serving = ladder_records(submission=revision.submission_id)
    for record in before:
        api(f"attempts/{attempt}/evidence", record)
    api(f"attempts/{attempt}/heartbeat", {"doing": "block 5 of 8"})
    signed_in.post(f"{revision.get_absolute_url()}cancel")

    assert api(f"attempts/{attempt}/heartbeat", {"doing": ""}).status_code == 409
    assert api(f"attempts/{attempt}/evidence", serving).status_code == 409
    assert api("claim", new_claim()).status_code == 204
    assert (len(progress_of(revision).rungs), revision.events.last().data["rung"]) == (10, "serving")
    page = text(signed_in, revision.get_absolute_url())
    for words in ("cancelled, in serving", "block 5 of 8", "while being timed", "Run again"):
        assert words in page


def test_cancelling_does_not_hide_a_failure(revision, runner, user):
    attempt = claim(runner, "cpu")
    for record in ladder_records("build", submission=revision.submission_id)[:2]:
        jobs.record(attempt, record)
    workflow.cancel_runs(revision, user)
    assert progress_of(revision).verdict == "rejected"
    with pytest.raises(workflow.NotAllowed, match="has ended already"):
        workflow.cancel_runs(revision, user)


@pytest.mark.parametrize(
    ("stops_at", "first_rung"), [("serving", "microbenchmark"), ("numerics", "manifest")], ids=["timing", "a check"]
)
def test_a_repeat_leaves_out_the_checks_once_all_have_passed(revision, run, user, stops_at, first_rung):
    run(stops_at, status=Status.INCONCLUSIVE)
    workflow.measure_again(revision, user)
    assert [job.first_rung for job in progress_of(revision).pending] == [first_rung]


def test_repeats_pool_and_each_shows_its_own_gain(client, revision, runner, user):
    for gain in (1.1, 1.3):
        attempt = claim(runner, "cpu")
        records = [
            *ladder_records(submission=revision.submission_id)[:-1],
            served(gain, submission=revision.submission_id),
        ]
        for record in records[-len(attempt.job.rungs) :]:
            jobs.record(attempt, record)
        workflow.measure_again(revision, user)
    assert 1.15 < progress_of(revision).comparison.gain.value < 1.25
    page = text(client, revision.get_absolute_url())
    assert ("<b>1.100×" in page, "<b>1.300×" in page) == (True, True)


def test_the_same_files_in_a_new_review_show_the_earlier_attempts(client, revision, user, run):
    run("serving")
    again = workflow.submit(example("rms_norm/c"), user)
    elsewhere = text(client, again.get_absolute_url()).split('id="same-code"')[1]
    assert f'href="{revision.get_absolute_url()}#runs"' in elsewhere
    assert "rejected</span> at serving" in elsewhere


def test_a_run_ends_on_the_timeline_only_when_its_job_does(revision, runner):
    for _ in range(jobs.MAX_FAULTY_ATTEMPTS):
        assert kinds(revision.review) == ["submitted"]
        claim(runner, "cpu")
        jobs.release(runner, is_fault=True)
    assert (Job.objects.get().state, Attempt.objects.count()) == ("given_up", 3)
    assert revision.events.get(kind="run_finished").data["verdict"] == "incomplete"


def test_a_repeat_is_handed_the_timings_that_it_will_pool_with(revision, user, api):
    def attempt(timing):
        assignment = Assignment.model_validate_json(api("claim", new_claim()).content)
        records = [*ladder_records(submission=revision.submission_id)[:-1], timing]
        for each in records[RUNGS.index(assignment.first_rung) :]:
            api(f"attempts/{assignment.attempt}/evidence", each)
        return assignment.served_before

    first, second = (served(gain, 0.05, submission=revision.submission_id) for gain in (1.04, 1.05))
    assert attempt(first) == []
    workflow.measure_again(revision, user)
    assert attempt(second) == [first]
