"""Accepts and rejects revisions, and says what blocks an acceptance."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction

from portal.jobs.models import Job
from portal.jobs.queries import Progress, progress_of
from portal.people.roles import Role, has_role
from portal.reviews.models import Decision, Event, Review, Revision
from portal.workflow import events, jobs, targets
from portal.workflow.errors import NotAllowed, checked_text, require
from portal.workflow.fix_cases import untested_case
from portal.workflow.preconditions import MAX_PROSE, lock_as_latest
from portal.workflow.runs import measure_again
from runner.ladder.rungs import LADDER, RUNGS
from runner.results.verdict import Verdict

Condition = Literal["state", "evidence", "checklist", "threads", "role"]


class _WeakerChecks(NotAllowed):
    """Only an earlier version of the checks has judged the revision."""


_RUN_AGAIN = {
    targets.HeadMoved: "This revision is stale: the baseline has changed since it was timed. It is being measured "
    "again on the current baseline, and can be accepted if it is eligible there.",
    _WeakerChecks: "This revision was judged by weaker checks than today's. It is being run again, and can be accepted "
    "if it is eligible then.",
}


@dataclass(frozen=True)
class Blocker:
    key: Condition
    text: str
    """A message that says what is wrong, and what to do next."""

    def __str__(self) -> str:
        return self.text


def blockers(revision: Revision, user: User | AnonymousUser, progress: Progress | None = None) -> list[Blocker]:
    """Return every reason why `user` cannot accept the revision now. `accept` checks the same, with no override."""
    found: dict[Condition, str] = {
        "state": _on_the_state(revision),
        "evidence": _on_the_evidence(revision, progress or progress_of(revision)),
        "checklist": _on_the_checklists(revision, user),
        "threads": _on_the_threads(revision),
        "role": "" if has_role(user, Role.REVIEWER) else "Only someone with the reviewer role can accept.",
    }
    return [Blocker(key, text) for key, text in found.items() if text]


def accept(revision: Revision, reviewer: User, conclusion: str = "") -> None:
    """Accept a revision, and seat its kernel in a new head. A patch at its own base ships by being merged instead.

    A revision that is stale, or that only weaker checks have passed, is refused and run again. That job must outlast
    the refusal, so this function is not one transaction.
    """
    require(reviewer, Role.REVIEWER, "accept a review")
    try:
        _accept(revision, reviewer, checked_text(conclusion, "conclusion", MAX_PROSE))
    except (targets.HeadMoved, _WeakerChecks) as refusal:
        with suppress(NotAllowed):  # A run is already under way.
            measure_again(revision, reviewer)
        raise NotAllowed(_RUN_AGAIN[type(refusal)]) from None


@transaction.atomic
def reject(
    revision: Revision, reviewer: User, conclusion: str, *, cause: str = "", rung: str = "", retry_when: str = ""
) -> None:
    require(reviewer, Role.REVIEWER, "reject a review")
    lock_as_latest(revision)
    if not (conclusion := checked_text(conclusion, "conclusion", MAX_PROSE)):
        raise NotAllowed("To reject, write a conclusion.")
    if rung and rung not in RUNGS:
        raise NotAllowed(f"The deciding check is one of {', '.join(RUNGS)}.")
    cause, retry_when = checked_text(cause, "cause", 64), checked_text(retry_when, "condition to retry", MAX_PROSE)
    _decide(revision, reviewer, Review.State.REJECTED, conclusion)
    events.record(
        Event.Kind.REJECTED, revision, reviewer, conclusion=conclusion, cause=cause, rung=rung, retry_when=retry_when
    )


def authors_of(review: Review) -> set[int | None]:
    """Return the ids of those whose checklists do not count, because they wrote the review or a revision of it."""
    if settings.ALLOW_SELF_REVIEW:
        return set()
    return {review.author_id, *review.revisions.values_list("author", flat=True)}


@transaction.atomic
def _accept(revision: Revision, reviewer: User, conclusion: str) -> None:
    targets.lock_head(revision.target_name)
    lock_as_latest(revision)
    progress = progress_of(revision)
    if progress.is_stale and not _on_the_state(revision):
        raise targets.HeadMoved
    if progress.has_weaker_checks and not _on_the_state(revision):
        raise _WeakerChecks
    if found := blockers(revision, reviewer, progress):
        raise NotAllowed(" ".join(map(str, found)))
    _decide(revision, reviewer, Review.State.ACCEPTED, conclusion)
    move = None if revision.has_own_base else targets.seat(progress.head, revision, progress.comparison.gain, reviewer)
    events.record(Event.Kind.ACCEPTED, revision, reviewer, conclusion=conclusion, head=str(move or ""))


def _decide(revision: Revision, reviewer: User, outcome: Review.State, conclusion: str) -> None:
    decision = Decision.objects.create(revision=revision, reviewer=reviewer, outcome=outcome, conclusion=conclusion)
    Review.objects.filter(pk=revision.review_id).update(state=outcome)
    Revision.objects.filter(pk=revision.pk).update(decision=decision)
    jobs.cancel_queued(Job.objects.filter(revision__review_id=revision.review_id))
    jobs.summarise(revision)


def _on_the_state(revision: Revision) -> str:
    if not revision.is_current:
        return "Only the latest revision of an open review can be accepted."
    return "This revision was accepted and reverted. Upload a new one." if revision.moves.exists() else ""


def _on_the_evidence(revision: Revision, progress: Progress) -> str:
    if progress.has_weaker_checks and revision.is_current:
        found = f"It was judged by version {progress.checks_version} of the checks, and version {LADDER.version}"
        return f"{found} catches more. {'Wait for the new run to end' if progress.pending else 'Run it again'}."
    if progress.is_stale:
        return f"It was timed on {progress.timed_on.name}, and must be measured again on {progress.head.name}."
    if progress.verdict is Verdict.ELIGIBLE:
        if progress.pending:
            return "A run is still under way. Wait for its result."
        reason = untested_case(revision, progress) if revision.is_current else ""
        return reason and f"{reason} Run it again."
    if progress.verdict is Verdict.REJECTED:
        advice = f"It failed at {progress.comparison.stopped_at}, and needs a new revision."
    elif progress.pending:
        advice = "Wait for the run to end."
    else:
        advice = f"Run it again: every check must pass on {progress.head.target.hardware.kind}, serving too."
    return f"Only an eligible revision can be accepted, and this one is {progress.verdict}. {advice}"


def _on_the_checklists(revision: Revision, user: User | AnonymousUser) -> str:
    authors = authors_of(revision.review)
    checklists = revision.checklists.exclude(answers={}).select_related("template", "reviewer").order_by("pk")
    counted = [each for each in checklists if each.reviewer_id not in authors]
    if any(each.status.is_complete for each in counted):
        return ""
    who = "a reviewer" if settings.ALLOW_SELF_REVIEW else "a reviewer other than the author"
    text = f"To accept, {who} must complete the checklist."
    text += "".join(f" {each.reviewer}: {each.status}." for each in counted)
    if user.pk in authors and has_role(user, Role.ADMIN):
        text += " If you work alone, start the portal with HEADROOM_ALLOW_SELF_REVIEW=1."
    return text


def _on_the_threads(revision: Revision) -> str:
    count = revision.review.comments.filter(needs_resolving=True, resolved_by=None).count()
    return f"Resolve the {'open thread' if count == 1 else f'{count} open threads'}." if count else ""
