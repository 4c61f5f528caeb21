"""Saves reviewers' answers to their checklists."""

from collections.abc import Mapping

from django.contrib.auth.models import User
from django.db import transaction

from portal.core.edits import Seen
from portal.people.roles import Role
from portal.reviews.checklists.template import template_for
from portal.reviews.models import Checklist, ChecklistTemplate, Event, Revision
from portal.reviews.questions import ANSWERS, MAX_NOTE
from portal.workflow import events
from portal.workflow.errors import NotAllowed, checked_text, require, require_seen
from portal.workflow.preconditions import MAX_PROSE, lock_as_latest


@transaction.atomic
def save_checklist(
    revision: Revision,
    reviewer: User,
    answers: Mapping[str, str],
    notes: Mapping[str, str] | None = None,
    conclusion: str | None = None,
    seen: Seen | None = None,
) -> Checklist:
    """Change the given points and keep the rest. "" clears one, and a question's key answers all its points.

    Nothing is saved if that would erase a value that is not in `seen`, which goes by the names of `as_fields`.
    """
    require(reviewer, Role.REVIEWER, "fill a checklist")
    lock_as_latest(revision)
    checklist = checklist_of(revision, reviewer)
    template, before = checklist.template, checklist.status.state if checklist.answers else None
    whole = {each.key: answers[q.key] for q in template.questions if q.key in answers for each in q.points}
    questions = {question.key for question in template.questions}
    answers = whole | {key: answer for key, answer in answers.items() if key not in questions}
    notes = {key: checked_text(note, "note", MAX_NOTE) for key, note in (notes or {}).items()}
    if unknown := [key for key in (*answers, *notes) if key not in template.points]:
        raise NotAllowed(f"This checklist has no point {unknown[0][:40]!r}. It has {', '.join(template.points)}.")
    if not set(answers.values()) <= {"", *ANSWERS}:
        raise NotAllowed("Answer each point with yes, no or n/a.")
    saved = as_fields(checklist.answers, checklist.notes, checklist.conclusion)
    require_seen(saved, as_fields(answers, notes, conclusion), seen)
    checklist.answers = {key: answer for key, answer in (checklist.answers | answers).items() if answer}
    checklist.notes = {key: note for key, note in (checklist.notes | notes).items() if note}
    if conclusion is not None:
        checklist.conclusion = checked_text(conclusion, "conclusion", MAX_PROSE)
    ChecklistTemplate.objects.bulk_create([template], ignore_conflicts=True)
    checklist.save()
    # One entry for each answer would drown the timeline.
    if (checklist.status.state if checklist.answers else None) != before:
        events.record(Event.Kind.ANSWERED, revision, reviewer, state=checklist.status.state)
    return checklist


@transaction.atomic
def carry_over(revision: Revision, reviewer: User) -> Checklist:
    """Copy a reviewer's answers from an earlier revision to the unanswered points that are still worded the same."""
    require(reviewer, Role.REVIEWER, "fill a checklist")
    own = checklist_of(revision, reviewer)
    if (stale := stale_checklist(revision, reviewer)) is None:
        raise NotAllowed("You have no answers on an earlier revision.")
    keys = same_points(stale, own) - set(own.answers)
    answers = {key: answer for key, answer in stale.answers.items() if key in keys}
    notes = {key: note for key, note in stale.notes.items() if key in keys and key not in own.notes}
    return save_checklist(revision, reviewer, answers, notes)


def as_fields(answers: Mapping[str, str], notes: Mapping[str, str], conclusion: str | None = None) -> dict[str, str]:
    """Return a checklist's values by the names of its form's fields."""
    fields = {f"answer-{key}": each for key, each in answers.items()}
    fields |= {f"note-{key}": each for key, each in notes.items()}
    return fields if conclusion is None else fields | {"conclusion": conclusion}


def checklist_of(revision: Revision, reviewer: User) -> Checklist:
    """Return the reviewer's checklist, which keeps its template once begun, or else an unsaved one on today's.

    Their decision uses up the draft of its conclusion, so that the next decision starts with none.
    """
    begun = revision.checklists.filter(reviewer=reviewer).select_related("template").first()
    if begun and revision.decisions.filter(reviewer=reviewer, created_at__gte=begun.updated_at).exists():
        begun.conclusion = ""
    return begun or Checklist(revision=revision, reviewer=reviewer, template=template_for(revision))


def stale_checklist(revision: Revision, reviewer: User) -> Checklist | None:
    earlier = Checklist.objects.filter(revision__review=revision.review_id, revision__number__lt=revision.number)
    earlier = earlier.filter(reviewer=reviewer).exclude(answers={})
    return earlier.select_related("template", "revision").order_by("revision__number").last()


def same_points(one: Checklist, other: Checklist) -> set[str]:
    theirs = other.template.points
    return {key for key, point in one.template.points.items() if key in theirs and theirs[key].text == point.text}
