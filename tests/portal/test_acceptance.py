import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from portal import workflow
from portal.people.roles import Role
from portal.reviews.models import Decision, Event, Move, Review
from portal.workflow import Forbidden, NotAllowed, targets
from portal.workflow.events import event_recorded
from tests.kernels import example
from tests.portal.reviewing import ALL_YES, blocking, changed, kinds, person, revise
from tests.portal.test_decisions import post
from tests.portal.test_pages import text


@pytest.fixture(autouse=True)
def _two_people(_database, settings):
    settings.ALLOW_SELF_REVIEW = False


@pytest.fixture
def reviewer():
    return person("reviewer")


@pytest.fixture
def ready(revision, reviewer, run):
    run()
    workflow.save_checklist(revision, reviewer, ALL_YES)
    return revision


def test_each_condition_blocks_until_it_is_met(revision, reviewer, run):
    thread = workflow.comment(revision.review, reviewer, "Why?", path="kernel.py", line=1)
    assert blocking(revision, reviewer) == ["evidence", "checklist", "threads"]
    for meet in (
        run,
        lambda: workflow.save_checklist(revision, reviewer, ALL_YES),
        lambda: workflow.resolve(thread, reviewer),
    ):
        with pytest.raises(NotAllowed):
            workflow.accept(revision, reviewer)
        meet()
    workflow.accept(revision, reviewer)
    assert kinds(revision.review) == ["submitted", "commented", "run_finished", "answered", "resolved", "accepted"]


def test_the_authors_own_checklist_counts_only_when_working_alone(admin_client, admin_user, run, settings):
    revision = workflow.submit(example("rms_norm/c"), admin_user)
    run()
    refusal = post(admin_client, revision, "accept")
    assert (refusal.status_code, b"HEADROOM_ALLOW_SELF_REVIEW=1" in refusal.content) == (400, True)
    settings.ALLOW_SELF_REVIEW = True
    assert post(admin_client, revision, "accept").status_code == 302


def test_whoever_revises_a_shipped_example_is_its_author(user, run):
    revision = workflow.revise(workflow.submit(example("rms_norm/c"), None).review, changed(), user)
    run()
    workflow.save_checklist(revision, user, ALL_YES)
    assert blocking(revision, user) == ["checklist"]


def test_a_thread_on_an_older_revision_still_blocks_and_is_shown(client, revision, reviewer, run):
    workflow.comment(revision.review, reviewer, "Mind the tail.", path="kernel.py", line=1)
    second = revise(revision)
    run()
    workflow.save_checklist(second, reviewer, ALL_YES)
    assert blocking(second, reviewer) == ["threads"]
    assert "Mind the tail." in text(client, second.get_absolute_url())


def test_of_two_who_accept_one_revision_the_second_is_refused(ready, reviewer):
    read_before = Review.objects.get().latest()
    assert read_before.review.is_open
    workflow.accept(ready, reviewer)
    with pytest.raises(NotAllowed, match="already been accepted"):
        workflow.accept(read_before, person("second"))
    assert (Move.objects.count(), Decision.objects.count()) == (1, 1)


def test_a_repeat_that_was_asked_for_is_awaited(ready, reviewer):
    workflow.measure_again(ready, reviewer)
    assert blocking(ready, reviewer) == ["evidence"]


@pytest.mark.parametrize("role", [Role.READER, Role.SUBMITTER])
def test_the_services_refuse_whoever_lacks_the_role(ready, role):
    other, review = person("other", role), ready.review
    acts = [
        lambda: workflow.accept(ready, other),
        lambda: workflow.reject(ready, other, "No."),
        lambda: workflow.save_checklist(ready, other, ALL_YES),
        lambda: workflow.measure_again(ready, other),
        lambda: workflow.cancel_runs(ready, other),
        lambda: workflow.revise(review, changed(), other),
        lambda: workflow.withdraw(review, other),
        lambda: workflow.reopen(review, other),
        lambda: workflow.link(review, other, "https://example.org/1"),
        lambda: workflow.add_reviewer(review, other, ready.author),
    ]
    if role is Role.READER:
        acts += [lambda: workflow.submit(changed(), other), lambda: workflow.comment(review, other, "Hello.")]
    before = Event.objects.count()
    for act in acts:
        with pytest.raises(Forbidden):
            act()
    assert Event.objects.count() == before


def test_reopening_erases_neither_a_decision_nor_a_failure(client, revision, reviewer, run):
    run("numerics")
    workflow.reject(revision, reviewer, "It overflows.")
    workflow.reopen(revision.review, revision.author, "I have a fix.")
    revision.refresh_from_db()
    assert (revision.decision, revision.decisions.count(), revision.verdict) == (None, 1, "rejected")
    assert "It overflows." in text(client, revision.get_absolute_url())
    with pytest.raises(NotAllowed, match="A failure stands"):
        workflow.measure_again(revision, reviewer)


def test_a_rejected_review_can_be_reopened_and_accepted(ready, reviewer):
    workflow.reject(ready, reviewer, "Not now.")
    workflow.reopen(ready.review, reviewer)
    workflow.accept(ready, reviewer)
    assert [each.outcome for each in ready.decisions.order_by("pk")] == ["rejected", "accepted"]


def test_an_accepted_review_reopens_only_after_a_revert_and_then_needs_a_revision(ready, reviewer, run):
    workflow.accept(ready, reviewer)
    with pytest.raises(NotAllowed, match="Revert it first"):
        workflow.reopen(ready.review, reviewer)
    targets.revert(Move.objects.get(), reviewer, "It breaks long prompts.")
    workflow.reopen(ready.review, reviewer)
    with pytest.raises(NotAllowed, match="accepted and reverted"):
        workflow.accept(ready, reviewer)
    assert kinds(ready.review)[-3:] == ["accepted", "reverted", "reopened"]


def test_a_receiver_that_fails_undoes_the_change(ready, reviewer):
    def fail(event, **kwargs):
        raise RuntimeError(event.review.state)

    event_recorded.connect(fail)
    try:
        with pytest.raises(RuntimeError, match="accepted"):
            workflow.accept(ready, reviewer)
    finally:
        event_recorded.disconnect(fail)
    assert (Review.objects.get().state, Move.objects.count()) == ("open", 0)


def test_the_page_takes_no_more_queries_as_the_review_grows(signed_in, revision, run):
    def grow(revision, name):
        other, revision = person(name), revise(revision, f"# {name}")
        run()
        workflow.add_reviewer(revision.review, other, other)
        workflow.save_checklist(revision, other, ALL_YES)
        thread = workflow.comment(revision.review, other, "Why?", path="kernel.py", line=1)
        workflow.resolve(workflow.reply(thread, other, "I see."), other)
        workflow.comment(revision.review, other, "And this?", needs_resolving=True)
        with CaptureQueriesContext(connection) as queries:
            text(signed_in, revision.get_absolute_url())
            text(signed_in, f"/reviews/{revision.review_id}/compare/")
        return len(queries)

    counts = [grow(revision, name) for name in "abcd"]
    assert counts[1] == counts[-1]
