"""Repeats and cancels a revision's runs."""

from django.contrib.auth.models import User
from django.db import transaction

from portal.jobs.models import Job
from portal.jobs.queries import Progress, progress_of
from portal.reviews.models import Event, Revision
from portal.workflow import events, jobs
from portal.workflow.errors import NotAllowed, checked_text
from portal.workflow.fix_cases import untested_case
from portal.workflow.preconditions import MAX_PROSE, lock, lock_as_latest, require_may_manage
from runner.ladder.rungs import RUNGS, TIMED_RUNGS
from runner.results.verdict import Verdict


def can_measure_again(progress: Progress) -> bool:
    if progress.is_stale:  # A run on an earlier head will not help.
        return not any(job.state == Job.State.QUEUED or job.head == progress.head.name for job in progress.pending)
    return not progress.pending and progress.verdict is not Verdict.REJECTED


@transaction.atomic
def measure_again(revision: Revision, user: User) -> None:
    """Queue another run. Its samples pool with the earlier ones on the same head."""
    require_may_manage(revision.review, user, "repeat a run")
    lock_as_latest(revision)
    progress = progress_of(revision)
    if not can_measure_again(progress):
        raise NotAllowed(
            "A run is under way. Wait for it, or cancel it."
            if progress.pending
            else "A failure stands, however often the run is repeated. Upload a new revision."
        )
    rungs = TIMED_RUNGS if progress.needs_only_timing and not untested_case(revision, progress) else RUNGS
    jobs.enqueue(revision, precheck=False, first_rung=rungs[0])
    events.record(Event.Kind.RUN_REQUESTED, revision, user)


@transaction.atomic
def cancel_runs(revision: Revision, user: User, reason: str = "") -> None:
    """Stop the revision's jobs, queued or running. Their evidence so far stays, and counts."""
    require_may_manage(revision.review, user, "cancel a run")
    reason = checked_text(reason, "reason", MAX_PROSE)
    lock(revision.review)
    progress = progress_of(revision)
    if not progress.pending:
        raise NotAllowed("No run is under way: it has ended already.")
    rung = progress.running_rung or ""
    jobs.cancel(revision.jobs.all())
    events.record(Event.Kind.RUN_CANCELLED, revision, user, reason=reason, rung=rung)
