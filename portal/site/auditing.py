"""Connects the apps to the audit log.

It listens to events and to the models, so pages, the API, /admin/ and commands all leave entries.
"""

from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.models import Group, User
from django.contrib.auth.signals import user_logged_in, user_logged_out
from django.db.models import Model
from django.db.models.signals import m2m_changed, post_delete, post_save, pre_save
from django.dispatch import Signal, receiver
from django.urls import reverse

from portal.attachments.models import Attachment
from portal.audit.log import Kind, record
from portal.jobs.models import Runner
from portal.notifications.models import Webhook
from portal.people.models import Identity, Invitation, Person, Token
from portal.profiles.models import Profile
from portal.reviews.models import Checklist, Event, Revision, UnclaimedPatch
from portal.targets.models import MadeTarget
from portal.workflow.events import event_recorded
from portal.workflow.jobs import LOCAL_RUNNER

_DECISIONS = {
    "accepted": "accepted",
    "rejected": "rejected",
    "withdrawn": "withdrew",
    "reopened": "reopened",
    "reverted": "reverted",
    "run_cancelled": "cancelled a run of",
}
_LOGGED_WHERE_MADE = (Event.Kind.COMMENT_EDITED, Event.Kind.COMMENT_DELETED, Event.Kind.ANSWERED)
_DETAILS = {"email": "e-mail address", "first_name": "first name", "last_name": "last name"}
_FLAGS = {
    "is_active": ("deactivated {}", "activated {}"),
    "is_superuser": ("took the role of administrator from {}", "made {} an administrator"),
}


@receiver(event_recorded)
def review_changed(event: Event, **kwargs: Any) -> None:
    number = f", revision {event.revision.number}" if event.revision else ""
    path = (event.revision or event.review).get_absolute_url()
    if verb := _DECISIONS.get(event.kind):
        head = f", which made {event.data['head']}" if event.data.get("head") else ""
        record(
            Kind.DECISION,
            f"{verb} review {event.review_id}{number}{head}",
            by=event.actor,
            detail=event.data.get("conclusion") or event.data.get("reason", ""),
            path=path,
        )
    elif event.actor and event.kind not in _LOGGED_WHERE_MADE:
        text = f"{event.get_kind_display()} in review {event.review_id}{number}"
        record(Kind.REVIEW, text, by=event.actor, detail=event.data.get("name") or event.data.get("url", ""), path=path)


@receiver(post_save, sender=Checklist)
def checklist_saved(instance: Checklist, **kwargs: Any) -> None:
    _on_revision("saved their checklist", instance.revision, by=instance.reviewer)


@receiver(post_save, sender=Attachment)
@receiver(post_delete, sender=Attachment)
def attachment_changed(instance: Attachment, signal: Signal, **kwargs: Any) -> None:
    verb = "attached" if signal is post_save else "removed the attachment"
    _on_revision(f"{verb} “{instance.name}”", instance.revision, by=instance.author)


def _on_revision(action: str, revision: Revision, by: User) -> None:
    text = f"{action} in review {revision.review_id}, revision {revision.number}"
    record(Kind.REVIEW, text, by=by, path=revision.get_absolute_url())


@receiver(post_save, sender=UnclaimedPatch)
def patch_sent(instance: UnclaimedPatch, **kwargs: Any) -> None:
    text = f"sent patch {instance.pk}, which has no claim yet"
    record(Kind.REVIEW, text, by=instance.author, path=instance.get_absolute_url())


@receiver(user_logged_in)
def signed_in(user: User, **kwargs: Any) -> None:
    record(Kind.SIGN_IN, "signed in", by=user)


@receiver(user_logged_out)
def signed_out(user: User | None, **kwargs: Any) -> None:
    if user:
        record(Kind.SIGN_IN, "signed out", by=user)


@receiver(pre_save, sender=User)
def account_changes(instance: User, update_fields: frozenset[str] | None, **kwargs: Any) -> None:
    if instance.pk is None:
        record(Kind.ACCOUNT, f"made the account {instance}{', an administrator' * instance.is_superuser}")
        return
    before = _changed(instance, update_fields, "username", "is_staff", *_FLAGS, *_DETAILS)
    for flag in _FLAGS.keys() & before:
        record(Kind.ACCOUNT, _FLAGS[flag][getattr(instance, flag)].format(instance))
    if "is_staff" in before and "is_superuser" not in before:
        record(Kind.ACCOUNT, f"{'opened' if instance.is_staff else 'closed'} /admin/ to {instance}")
    if "username" in before:
        record(Kind.ACCOUNT, f"renamed {before['username']} to {instance}")
    if details := [label for name, label in _DETAILS.items() if name in before]:
        record(Kind.ACCOUNT, f"changed the {' and '.join(details)} of {instance}")
    if getattr(instance, "_password", None) is not None:  # It is None if Django only rehashes the same password.
        record(Kind.ACCOUNT, f"changed the password of {instance}")


@receiver(pre_save, sender=Person)
def person_changes(instance: Person, update_fields: frozenset[str] | None, **kwargs: Any) -> None:
    if (instance._state.adding or _changed(instance, update_fields, "role")) and not instance.user.is_superuser:
        record(Kind.ACCOUNT, f"gave {instance} the role of {instance.get_role_display().lower()}")
    if _changed(instance, update_fields, "wants_email") or (instance._state.adding and not instance.wants_email):
        record(Kind.ACCOUNT, f"turned e-mail {'on' if instance.wants_email else 'off'} for {instance}")


@receiver(m2m_changed, sender=User.groups.through)
@receiver(m2m_changed, sender=User.user_permissions.through)
@receiver(m2m_changed, sender=Group.permissions.through)
def permissions_changed(instance: Model, action: str, model: type[Model], pk_set: set[int], **kwargs: Any) -> None:
    if pk_set and (verb := {"post_add": "added to", "post_remove": "took from"}.get(action)):
        named = ", ".join(map(str, model._default_manager.filter(pk__in=pk_set).order_by("pk")))
        record(Kind.ACCOUNT, f"{verb} the {model._meta.verbose_name_plural} of {instance}", detail=named)


@receiver(pre_save, sender=Runner)
def runner_changes(instance: Runner, update_fields: frozenset[str] | None, **kwargs: Any) -> None:
    if instance.name == LOCAL_RUNNER:
        return
    if instance.pk is None or _changed(instance, update_fields, "token_hash"):
        record(Kind.RUNNER, f"{'added' if instance.pk is None else 'replaced the token of'} the runner {instance}")
    elif instance.is_revoked and _changed(instance, update_fields, "is_revoked"):
        record(Kind.RUNNER, f"revoked the runner {instance}")


@receiver(post_save, sender=Webhook)
@receiver(post_save, sender=Token)
@receiver(post_save, sender=Invitation)
@receiver(post_save, sender=Identity)
@receiver(post_save, sender=Group)
@receiver(post_save, sender=Profile)
@receiver(post_save, sender=MadeTarget)
def saved(instance: Model, created: bool, **kwargs: Any) -> None:
    kind, thing = _described(instance)
    path = reverse("target", args=[instance.pk]) if isinstance(instance, MadeTarget) else ""
    verb = "made" if created else "changed"
    if isinstance(instance, MadeTarget) and kwargs["update_fields"] == {"archived_at"}:
        verb = "archived" if instance.archived_at else "restored"
    record(kind, f"{verb} {thing}", path=path)


@receiver(post_delete, sender=MadeTarget)
def target_removed(instance: MadeTarget, **kwargs: Any) -> None:
    record(Kind.DATA, f"removed {_described(instance)[1]}")


@receiver(post_delete, sender=Webhook)
@receiver(post_delete, sender=Token)
@receiver(post_delete, sender=Profile)
@receiver(post_delete, sender=Group)
@receiver(post_delete, sender=User)
def deleted(instance: Model, **kwargs: Any) -> None:
    kind, thing = _described(instance)
    record(kind, f"{'revoked' if kind == Kind.TOKEN else 'deleted'} {thing}")


def _described(thing: Model) -> tuple[Kind, str]:
    match thing:
        case Webhook():  # The rest of its address is often the receiver's secret.
            return Kind.WEBHOOK, f"webhook {thing.pk}, to {urlsplit(thing.url).hostname}"
        case Token():
            return Kind.TOKEN, f"the token “{thing}” of {thing.user}"
        case Invitation():
            return Kind.INVITATION, thing.description
        case Identity():
            return Kind.ACCOUNT, f"single sign-on as {thing} lead to {thing.user}"
        case Group():
            return Kind.ACCOUNT, f"the group {thing}"
        case User():
            return Kind.ACCOUNT, f"the account {thing}"
    return Kind.DATA, f"the {'target' if isinstance(thing, MadeTarget) else 'profile'} “{thing}”"


def _changed(instance: Model, saved: frozenset[str] | None, *watched: str) -> dict[str, Any]:
    """Return the stored values of those watched fields that this save is about to change."""
    names = [name for name in watched if saved is None or name in saved]
    stored = type(instance)._default_manager.filter(pk=instance.pk).values(*names).first() if names else None
    return {name: value for name, value in (stored or {}).items() if value != getattr(instance, name)}
