"""Makes every change to a rejection: drafting, concluding, pinning, and recording or deleting one from elsewhere."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, date, datetime, time
from typing import Any

from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction
from django.dispatch import Signal

from portal.audit import log
from portal.jobs.models import Evidence
from portal.jobs.queries import progress_of
from portal.people.roles import Role, has_role
from portal.rejections import drafting, holds
from portal.rejections.forms import ConclusionForm, ExternalRejectionForm
from portal.rejections.models import Cause, Rejection
from portal.reviews.models import Review, Revision
from portal.workflow.errors import Forbidden, NotAllowed, require
from runner.results.evidence import Status

deleting = Signal()
"""Sent with `rejection` just before a person deletes it."""

_STORED_AS = {"date": "created_at"}


@transaction.atomic
def draft(revision: Revision) -> Rejection | None:
    """Bring the revision's rejection in line with its evidence and its decision. What a person wrote is kept."""
    rejection, progress = Rejection.objects.filter(revision=revision).first(), progress_of(revision)
    decision = revision.decision if revision.decision and revision.decision.outcome == Review.State.REJECTED else None
    failed = progress.comparison.stopped_at
    if not (failed or decision):
        if rejection and rejection.stands:
            rejection.stands, rejection.pinned_by = False, None
            rejection.save()
            holds.update_copies_of(revision)
        return rejection

    drafted, target = drafting.from_evidence(progress), revision.target
    if rejection is None:
        failures = Evidence.objects.filter(attempt__job__revision=revision, data__status=Status.FAIL.value)
        dates = [*failures.values_list("received_at", flat=True), *([decision.created_at] if decision else [])]
        rejection = Rejection(
            revision=revision,
            title=revision.title,
            operator=revision.review.operator,
            also=revision.manifest.operators[1:],
            hypothesis=revision.hypothesis,
            hardware=target.hardware.kind,
            model=target.model.label[:200],
            dtype=revision.manifest.dtype_on(target),
            created_at=min(dates, default=revision.created_at),
        )
    if rejection.is_draft:
        vars(rejection).update(asdict(drafted))
        if decision:
            rejection.conclusion, rejection.concluded_by_id = decision.conclusion, decision.reviewer_id
    rejection.finding, rejection.stands = drafted.finding, True
    rejection.head = progress.rungs[failed].head if failed else progress.head.name
    holds.fingerprint_of(revision)
    rejection.save()
    holds.update_copies_of(revision)
    return rejection


def adopt_decision(revision: Revision, *, cause: str = "", rung: str = "", retry_when: str = "") -> None:
    """Copy a reviewer's decision into the rejection. Whatever the reviewer left empty stays as it was drafted."""
    rejection, decision = draft(revision), revision.decision
    assert rejection
    assert decision
    if cause and cause not in Cause.values:
        raise NotAllowed(f"The cause is one of {', '.join(Cause.values)}.")
    if revision.decisions.filter(outcome=Review.State.REJECTED).count() > 1:  # Nothing stays of one that was set aside.
        vars(rejection).update(asdict(drafting.from_evidence(progress_of(revision))))
    rejection.conclusion, rejection.concluded_by_id = decision.conclusion, decision.reviewer_id
    rejection.cause, rejection.rung = cause or rejection.cause, rung or rejection.rung
    rejection.retry_when = retry_when or rejection.retry_when
    rejection.save()


def may_conclude(rejection: Rejection, user: User | AnonymousUser) -> bool:
    """Return True for a reviewer, and for the author unless somebody else has concluded or pinned the rejection."""
    is_own = rejection.concluded_by_id == user.pk
    if rejection.revision:
        revision = rejection.revision
        if revision.is_imported:
            return False
        was_decided = revision.decision_id is not None
        is_own = not was_decided and (is_own or (rejection.is_draft and revision.review.may_be_revised_by(user)))
    return has_role(user, Role.SUBMITTER if is_own and not rejection.is_pinned else Role.REVIEWER)


@transaction.atomic
def conclude(rejection: Rejection, user: User, **changes: str) -> Rejection:
    """Confirm the rejection, with any changes to `cause`, `rung`, `conclusion` and `retry_when`.

    In a rejection from elsewhere, all that `record_from_elsewhere` takes can be changed.
    """
    rejection = Rejection.objects.select_for_update().get(pk=rejection.pk)
    if not may_conclude(rejection, user):
        raise Forbidden("Only a reviewer can change this conclusion. Say what you would change in a comment.")
    form = form_for(rejection, {**form_for(rejection).initial, **changes})
    if rejection.is_shipped:
        if not form.has_changed():
            return rejection
        _note_edits(rejection, "concluded_by_id", *(_STORED_AS.get(name, name) for name in form.changed_data))
    rejection = _save(form, user)
    _log("concluded" if rejection.revision_id else "edited", rejection, user)
    return rejection


@transaction.atomic
def pin(rejection: Rejection, user: User) -> Rejection:
    """Make the rejection's conclusion a lesson of its operator."""
    require(user, Role.REVIEWER, "pin a lesson")
    rejection = Rejection.objects.select_for_update().get(pk=rejection.pk)
    if not rejection.stands:
        raise NotAllowed("This rejection was set aside, so its conclusion cannot be a lesson.")
    if rejection.is_draft:
        raise NotAllowed("This conclusion is still the portal's draft. Confirm it, then pin it.")
    if not rejection.is_pinned:
        _set_pin(rejection, user)
    _log("pinned", rejection, user)
    return rejection


@transaction.atomic
def unpin(rejection: Rejection, user: User) -> Rejection:
    require(user, Role.REVIEWER, "unpin a lesson")
    rejection = Rejection.objects.select_for_update().get(pk=rejection.pk)
    _set_pin(rejection, None)
    _log("unpinned", rejection, user)
    return rejection


@transaction.atomic
def record_from_elsewhere(user: User, **values: str | date | None) -> Rejection:
    """Record a rejection from another project.

    The fields are those of `ExternalRejectionForm`. It needs `title`, `link`, `operator`, `cause` and `conclusion`.
    """
    require(user, Role.SUBMITTER, "record a rejection")
    rejection = _save(ExternalRejectionForm(values, instance=Rejection(recorded_by=user)), user)
    _log("recorded", rejection, user)
    return rejection


def may_delete(rejection: Rejection, user: User | AnonymousUser) -> bool:
    """Return True for a reviewer, and for whoever recorded it unless it is a lesson. A review keeps its rejection."""
    is_own = rejection.recorded_by_id == user.pk and not rejection.is_pinned
    return not rejection.revision_id and has_role(user, Role.SUBMITTER if is_own else Role.REVIEWER)


def require_may_delete(rejection: Rejection, user: User) -> None:
    if rejection.revision_id:
        raise NotAllowed("This rejection is part of its review, and cannot be deleted.")
    if not may_delete(rejection, user):
        raise Forbidden("Only a reviewer can delete this rejection, or whoever recorded it while it is no lesson.")


@transaction.atomic
def delete(rejection: Rejection, user: User) -> None:
    """Delete a rejection from elsewhere. The audit log keeps what it said."""
    require_may_delete(rejection, user)
    said = (rejection.link, rejection.hypothesis, rejection.figures, rejection.conclusion, rejection.retry_when)
    log.record(
        log.Kind.DECISION, f"deleted the rejection of “{rejection}”", by=user, detail="\n".join(filter(None, said))
    )
    deleting.send(Rejection, rejection=rejection)
    rejection.delete()


def form_for(rejection: Rejection, data: Mapping[str, Any] | None = None) -> ConclusionForm:
    if rejection.revision_id:
        return ConclusionForm(data, instance=rejection)
    form = ExternalRejectionForm(data, instance=rejection, initial={"date": rejection.created_at.date()})
    for name in ("link", "project"):  # They say whose report it is, and a later release finds it by its link.
        form.fields[name].disabled = rejection.is_shipped
    return form


def _set_pin(rejection: Rejection, user: User | None) -> None:
    rejection.pinned_by = user
    _note_edits(rejection, "pinned_by_id")
    rejection.save(update_fields=["pinned_by", "edited"])


def _note_edits(rejection: Rejection, *fields: str) -> None:
    rejection.edited = sorted({*rejection.edited, *fields})


def _log(verb: str, rejection: Rejection, user: User) -> None:
    text = f"{verb} the rejection of “{rejection}”"
    log.record(log.Kind.DECISION, text, by=user, detail=rejection.conclusion, path=rejection.get_absolute_url())


def _save(form: ConclusionForm, user: User) -> Rejection:
    if not form.is_valid():
        raise NotAllowed(" ".join(f"{name}: {error}" for name, errors in form.errors.items() for error in errors))
    rejection: Rejection = form.save(commit=False)
    rejection.concluded_by = user
    if (day := form.cleaned_data.get("date")) and day != rejection.created_at.date():
        rejection.created_at = datetime.combine(day, time(), UTC)
    rejection.save()
    return rejection
