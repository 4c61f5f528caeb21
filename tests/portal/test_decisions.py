import pytest

from portal import workflow
from portal.jobs.models import Job
from portal.rejections.models import Rejection
from portal.reviews.models import Checklist, Decision, Review, Revision
from portal.workflow import targets
from portal.workflow.checklists import checklist_of
from runner.results.evidence import Status
from tests.kernels import example

# A question's key answers all its points.
COMPLETE = {f"answer-{key}": "yes" for key in ("runs", "shapes", "semantics", "like", "faster", "one_hypothesis")}
COMPLETE["answer-fallback"] = "n/a"


def post(client, revision, action, **changes):
    return client.post(f"{revision.get_absolute_url()}checklist", COMPLETE | {"action": action} | changes)


def assert_refused(response, words):
    assert words in response.content.decode()
    assert response.status_code == 400
    assert Review.objects.get().is_open


def test_an_eligible_revision_with_a_complete_checklist_is_accepted(signed_in, revision, run):
    run()
    post(signed_in, revision, "accept")
    assert (Review.objects.get().state, Decision.objects.get().reviewer.username) == ("accepted", "author")


@pytest.mark.parametrize("status", [Status.FAIL, Status.SKIPPED, Status.INCONCLUSIVE, Status.INVALID])
def test_nothing_is_accepted_without_a_serving_pass(signed_in, revision, run, status):
    run("serving", status=status)
    Revision.objects.update(verdict="eligible")  # The column is for lists, and must not decide.
    assert_refused(post(signed_in, revision, "accept"), "Only an eligible revision")


@pytest.mark.parametrize(("key", "answer"), [("runs", ""), ("shapes", "no"), ("faster", "n/a"), ("one_hypothesis", "")])
def test_accepting_needs_every_answer(signed_in, revision, run, key, answer):
    run()
    assert_refused(post(signed_in, revision, "accept", **{f"answer-{key}": answer}), "must complete the checklist")


def test_a_revision_that_has_been_replaced_cannot_be_accepted(signed_in, revision, run):
    run()
    workflow.revise(revision.review, example("rms_norm/c-eps-outside-root"), revision.author)
    assert_refused(post(signed_in, revision, "accept"), "newer revision")


def test_rejecting_needs_a_conclusion_and_a_refusal_keeps_the_answers(signed_in, revision):
    assert_refused(post(signed_in, revision, "reject", conclusion="  "), "write a conclusion")
    assert Checklist.objects.get().answers["own_code"] == "yes"
    post(signed_in, revision, "reject", conclusion="Too small a share.")
    assert (Review.objects.get().state, Job.objects.get().state) == ("rejected", "cancelled")


def test_the_first_decision_stands(signed_in, revision, run):
    run()
    post(signed_in, revision, "reject", conclusion="No.")
    assert "already been rejected" in post(signed_in, revision, "accept").content.decode()
    assert Decision.objects.get().outcome == "rejected"


def test_deciding_needs_an_account(client, revision):
    assert post(client, revision, "reject", conclusion="No.").url.startswith("/accounts/login/")
    assert Review.objects.get().is_open


@pytest.mark.parametrize(("status", "jobs"), [(Status.INCONCLUSIVE, 2), (Status.FAIL, 1), (Status.PASS, 2)])
def test_a_run_is_repeated_once_at_a_time_and_never_after_a_failure(signed_in, revision, run, status, jobs):
    run("serving", status=status)
    for _ in range(2):
        signed_in.post(f"{revision.get_absolute_url()}measure")
    assert Job.objects.count() == jobs


def test_each_decision_starts_without_the_words_of_the_one_before(signed_in, user, revision, run):
    def offered():
        workflow.reopen(revision.review, user)
        post(signed_in, revision, "save")
        return checklist_of(revision, user).conclusion

    run()
    post(signed_in, revision, "reject", conclusion="Too small.", cause="small_share", retry_when="It is fused.")
    assert offered() == ""
    post(signed_in, revision, "reject", conclusion="Hard to read.")
    assert Rejection.objects.values_list("conclusion", "cause", "retry_when").get() == ("Hard to read.", "other", "")
    post(signed_in, revision, "accept", conclusion=offered())
    targets.revert(revision.moves.get(), user, "It hangs.")
    assert offered() == ""
    post(signed_in, revision, "save", conclusion="A new draft.")
    assert checklist_of(revision, user).conclusion == "A new draft."
    assert [each.conclusion for each in Decision.objects.order_by("pk")] == ["Too small.", "Hard to read.", ""]
