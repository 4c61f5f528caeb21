import pytest

from kernels.heads import Checks, Head
from kernels.targets import TARGETS
from portal import workflow
from portal.jobs.models import Job
from portal.jobs.queries import progress_of
from portal.pages.targets.history import history
from portal.reviews.heads import current_head
from portal.reviews.models import Decision, Move, Review
from portal.workflow import decisions, jobs
from runner.ladder.rungs import LADDER, RUNGS
from runner.results.evidence import Status
from runner.worker.protocol import Assignment
from tests.evidence import ladder_records, ratio, record
from tests.kernels import example
from tests.portal.reviewing import claim, report
from tests.portal.test_decisions import post
from tests.portal.test_pages import text
from tests.runners import new_claim

TINY = TARGETS["tiny-cpu"]


@pytest.fixture
def eligible(user, run):
    def eligible(kernel, author=user):
        revision = workflow.submit(example(kernel) if isinstance(kernel, str) else kernel, author)
        run(hardware=revision.target.hardware.kind)
        return revision

    return eligible


@pytest.fixture
def accepted(signed_in, eligible):
    def accepted(*arguments):
        revision = eligible(*arguments)
        assert post(signed_in, revision, "accept").status_code == 302
        return revision

    return accepted


@pytest.fixture
def stale(eligible, accepted):
    revision = eligible("silu_mul/c")
    accepted("rms_norm/c")
    revision.refresh_from_db()
    return revision


def revert(client, number, reason="It breaks long prompts."):
    return client.post(f"/targets/tiny-cpu/heads/{number}/revert/", {"reason": reason})


def test_each_acceptance_adds_its_kernel_and_the_history_says_what_it_bought(client, accepted):
    first, second = accepted("rms_norm/c"), accepted("silu_mul/c")
    response = client.get("/targets/tiny-cpu/heads/2/head.json")
    assert Head.model_validate_json(response.content) == Head(
        target=TINY,
        number=2,
        kernels=(first.submission.files, second.submission.files),
        checks={each.submission_id: Checks(version=LADDER.version) for each in (first, second)},
        gains=[{"main": 1.2}] * 2,
    )
    assert "tiny-cpu@2.json" in response["Content-Disposition"]
    for words in (first.title, "1.200× <small>1.199 to 1.201", "1.440×"):
        assert words in text(client, "/targets/tiny-cpu/")
    assert (progress_of(first).verdict, progress_of(first).is_stale) == ("eligible", False)


def test_a_runner_is_told_what_each_seated_kernel_gained_or_lost(client, signed_in, user, runner, accepted, api):
    accepted("rms_norm/c")
    loser = workflow.submit(example("silu_mul/c", ("[claim]", '[claim]\nkind = "refactor"')), user)
    attempt = claim(runner, "cpu")
    *checks, serving = ladder_records(head=attempt.job.head, submission=loser.submission_id)
    own = serving.workloads[0].model_copy(update={"must_exceed": 0.95, "seconds": ratio(0.97)})
    guard = own.model_copy(update={"label": "guard", "is_guard": True, "seconds": ratio(0.96)})
    report(attempt, [*checks, serving.model_copy(update={"workloads": [own, guard]})])
    assert post(signed_in, loser, "accept").status_code == 302
    workflow.submit(example("rope/c-in-place"), user)
    head = Assignment.model_validate_json(api("claim", new_claim()).content).head
    assert (head.standing("main"), head.standing("guard")) == pytest.approx((0.97, 0.96))
    revert(signed_in, 2)
    assert Head.model_validate_json(client.get("/targets/tiny-cpu/heads/3/head.json").content).standing("guard") == 1


def test_an_open_review_goes_stale_until_its_timed_rungs_are_measured_again(signed_in, stale, run):
    assert (stale.verdict, stale.is_stale) == ("incomplete", True)
    for url in ("/", "/targets/tiny-cpu/", stale.get_absolute_url()):
        assert ">Stale<" in text(signed_in, url)
    signed_in.post(f"{stale.get_absolute_url()}measure")
    assert [row.rung for row in run().evidence.order_by("pk")] == ["microbenchmark", "integration", "serving"]
    stale.refresh_from_db()
    assert (stale.verdict, stale.is_stale) == ("eligible", False)
    post(signed_in, stale, "accept")
    assert current_head(TINY).number == 2


def test_accepting_a_stale_revision_queues_one_job_and_says_so(signed_in, stale, api):
    for _ in range(2):
        assert "being measured again" in post(signed_in, stale, "accept").content.decode()
    assert stale.jobs.filter(state="queued").count() == 1
    given = Assignment.model_validate_json(api("claim", new_claim()).content)
    assert (given.first_rung, given.head.name, len(given.head.kernels)) == ("microbenchmark", "tiny-cpu@1", 1)
    steps = signed_in.get(stale.get_absolute_url()).context["steps"]
    assert [step.rung for step in steps if step.is_running] == ["microbenchmark"]
    early = record("manifest", submission=stale.submission_id, head="tiny-cpu@1")
    assert api(f"attempts/{given.attempt}/evidence", early).status_code == 409


def test_of_two_acceptances_at_once_the_second_is_stale(signed_in, eligible, monkeypatch):
    first, second = eligible("rms_norm/c"), eligible("silu_mul/c")
    read_before_the_move = [progress_of(second)]
    post(signed_in, first, "accept")
    monkeypatch.setattr(
        decisions, "progress_of", lambda each: read_before_the_move.pop() if read_before_the_move else progress_of(each)
    )
    assert "is stale" in post(signed_in, second, "accept").content.decode()
    assert (Move.objects.get().revision, Decision.objects.get().revision) == (first, first)
    assert Review.objects.get(pk=second.review_id).is_open
    assert second.jobs.filter(state="queued").exists()


def test_a_kernel_that_was_too_slow_gets_another_chance_on_a_new_head(signed_in, revision, run, accepted):
    attempt = claim(jobs.register("slow")[0], "cpu")
    for each in ladder_records("microbenchmark", submission=revision.submission_id):
        jobs.record(attempt, each.model_copy(update={"operator_seconds": ratio(0.5)}) if each.failure else each)
    accepted("silu_mul/c")
    workflow.measure_again(revision, revision.author)
    revert(signed_in, 1)  # Another move must not cancel the job of a rejected revision.
    assert run().job.head == "tiny-cpu@2"
    assert progress_of(revision).verdict == "eligible"


def test_a_wrong_kernel_stays_rejected(revision, run, accepted):
    run("numerics")
    accepted("silu_mul/c")
    assert (progress_of(revision).verdict, workflow.can_measure_again(progress_of(revision))) == ("rejected", False)


def test_the_whole_ladder_is_climbed_again_if_an_earlier_rung_does_not_stand(revision, runner, accepted):
    attempt = claim(runner, "cpu")
    for each in ladder_records(submission=revision.submission_id):
        jobs.record(attempt, each.model_copy(update={"status": Status.SKIPPED}) if each.rung == "controls" else each)
    accepted("silu_mul/c")
    workflow.measure_again(revision, revision.author)
    assert revision.jobs.get(state="queued").rungs == RUNGS


def test_a_job_takes_the_head_of_the_moment_it_is_claimed_and_keeps_it(signed_in, user, eligible):
    winner = eligible("rms_norm/c")
    running, waiting = (workflow.submit(example("silu_mul/c"), user) for _ in range(2))
    attempt = claim(jobs.register("early")[0], "cpu")
    post(signed_in, winner, "accept")
    report(attempt, ladder_records(submission=running.submission_id))
    assert progress_of(running).is_stale
    job = claim(jobs.register("late")[0], "cpu").job
    assert (job.revision, job.head) == (waiting, "tiny-cpu@1")


def test_a_revert_makes_a_further_head_without_that_kernel(signed_in, accepted, eligible):
    first, second = accepted("rms_norm/c"), accepted("silu_mul/c")
    waiting = eligible("rms_norm/c-eps-outside-root")
    assert revert(signed_in, 1, " ").status_code == 400
    assert revert(signed_in, 1, "<i>Breaks</i>").status_code == 302
    assert "already been reverted" in revert(signed_in, 1).content.decode()
    head = current_head(TINY)
    assert (head.number, head.content.kernels, head.gain) == (3, (second.submission.files,), pytest.approx(1.2))
    assert len(head.at(2).content.kernels) == 2
    assert progress_of(waiting).is_stale
    assert ">Reverted<" in text(signed_in, "/")
    for url in (first.get_absolute_url(), "/targets/tiny-cpu/"):
        assert "&lt;i&gt;Breaks" in text(signed_in, url)


def test_only_staff_or_whoever_accepted_may_revert(client, admin_client, accepted, django_user_model):
    accepted("rms_norm/c")
    client.force_login(django_user_model.objects.create_user("other"))
    assert (revert(client, 1).status_code, revert(admin_client, 1).status_code) == (403, 302)
    assert revert(admin_client, 2).status_code == 404


def test_the_history_says_what_a_fusion_displaces(client, accepted):
    norm, fusion = accepted("rms_norm/triton"), accepted("add_rms_norm/triton")
    kernel = history(current_head(fusion.target))[0].kernel
    assert (kernel.fused, [move.revision for move in kernel.displaced]) == (["rms_norm"], [norm])
    assert "it replaces rms_norm" in text(client, f"/targets/{fusion.target_name}/")


def test_an_unconfined_runner_gets_no_head_that_holds_other_peoples_code(api, signed_in, admin_user, accepted):
    accepted("rms_norm/c")
    workflow.submit(example("silu_mul/c"), admin_user)
    assert api("claim", new_claim(own_code_only=True)).status_code == 204
    revert(signed_in, 1)
    for by in ("one", "two"):  # The review, then a survey.
        assert api("claim", new_claim(own_code_only=True), by=by).json()["head"]["number"] == 2
    assert Job.objects.get(state="cancelled").head == "tiny-cpu@1"


def test_evidence_on_a_later_head_offers_that_heads_file(client, user, accepted, run):
    first = accepted("rms_norm/c")
    second = workflow.submit(example("silu_mul/c"), user)
    run("numerics")
    urls = [client.get(each.get_absolute_url()).context["steps"][0].head_url for each in (first, second)]
    assert urls == ["", "/targets/tiny-cpu/heads/1/head.json"]
