"""Makes targets, and moves their heads by seating or reverting a kernel."""

from dataclasses import asdict

from django.contrib.auth.models import User
from django.db import IntegrityError, connection, transaction

from kernels.targets import Target, dump_target
from portal.audit import log
from portal.people.roles import Role
from portal.reviews.heads import Head, current_head
from portal.reviews.models import Event, Move, Review, Revision
from portal.targets.models import MadeTarget
from portal.targets.queries import is_taken
from portal.workflow import events, jobs
from portal.workflow.errors import Forbidden, checked_text, require, require_not_imported
from portal.workflow.errors import NotAllowed as NotAllowed
from portal.workflow.preconditions import lock
from portal.workflow.retirement import require_open
from runner.results.ceiling import Interval


class HeadMoved(NotAllowed):
    """Somebody else moved the head first."""


@transaction.atomic
def make(target: Target, author: User) -> None:
    require(author, Role.SUBMITTER, "make a target")
    defaults = {"data": dump_target(target), "author": author}
    if is_taken(target.name) or not MadeTarget.objects.get_or_create(name=target.name, defaults=defaults)[1]:
        raise NotAllowed(f"The name {target.name} is taken.")
    jobs.enqueue_survey(Head(target))


@transaction.atomic
def survey(head: Head, by: User) -> None:
    require(by, Role.SUBMITTER, "measure a baseline")
    require_not_imported(head.is_imported)
    require_open(head.target.name)
    if not is_taken(head.target.name):
        raise NotAllowed("This target has been removed.")
    jobs.enqueue_survey(head)
    log.record(log.Kind.DATA, f"asked for a survey of {head.name}", by=by, path=head.get_absolute_url())


def recheck(head: Head, by: User) -> None:
    """Have today's checks try the head's kernels. A pass renews a kernel's range, and a failure is shown."""
    require(by, Role.SUBMITTER, "recheck a baseline")
    require_not_imported(head.is_imported)
    jobs.enqueue_rechecks(head)


def lock_head(target_name: str) -> None:
    """Lock a target's head until the transaction ends.

    Call it before locking a review: a move touches all of a target's open reviews, so two at once would deadlock.
    """
    if connection.vendor == "postgresql":  # SQLite has one writer at a time, and a built-in target has no row to lock.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [target_name])


def seat(head: Head, revision: Revision, gain: Interval | None, by: User) -> Move:
    """Make the next head, with the revision's kernel.

    Raises HeadMoved unless `head`, on which the revision was judged, is still current.
    """
    return _move(head, Move(revision=revision, measured=asdict(gain) if gain else None, by=by))


@transaction.atomic
def revert(acceptance: Move, by: User, reason: str) -> Move:
    lock_head(acceptance.target_name)
    head = current_head(acceptance.revision.target)
    if not acceptance.may_be_reverted_by(by):
        raise Forbidden("Only an administrator, or the reviewer who accepted it, can revert an acceptance.")
    if acceptance not in head.seated:
        raise NotAllowed("This kernel has already been reverted.")
    reason = checked_text(reason, "reason", 4000, required=True)
    lock(acceptance.revision.review)
    move = _move(head, Move(revision=acceptance.revision, is_revert=True, reason=reason, by=by))
    jobs.cancel(acceptance.revision.jobs.all())
    events.record(Event.Kind.REVERTED, acceptance.revision, by, reason=reason, head=str(move))
    return move


@transaction.atomic
def _move(head: Head, move: Move) -> Move:
    move.target_name, move.number = head.target.name, head.number + 1
    try:
        move.save()
    except IntegrityError:
        raise HeadMoved("The baseline has just changed. Look at it, then try again.") from None
    for revision in Revision.objects.filter(target_name=move.target_name, review__state=Review.State.OPEN):
        if jobs.summarise(revision).is_stale and not revision.is_stale:
            events.record(Event.Kind.WENT_STALE, revision, None, head=str(move))
    jobs.drop_surveys(move.target_name)
    jobs.enqueue_survey(Head(head.target, (*head.moves, move)))
    return move
