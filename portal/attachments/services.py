"""Attaching and removing an author's figures."""

from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction

from portal.attachments import results
from portal.attachments.models import Attachment
from portal.people.roles import Role, has_role
from portal.reviews.models import Revision
from portal.workflow.errors import Forbidden, NotAllowed, checked_text
from portal.workflow.preconditions import lock_unclosed

MAX_ATTACHMENTS = 16


def may_attach(revision: Revision, user: User | AnonymousUser) -> bool:
    return has_role(user, Role.SUBMITTER) and revision.review.may_be_revised_by(user)


@transaction.atomic
def attach(revision: Revision, author: User, *, side: str, name: str, text: str) -> Attachment:
    """Attach a tool's results to a revision. The same figures again, as from a repeated CI job, change nothing."""
    _lock_for(revision, author)
    if side not in Attachment.Side.values:
        raise NotAllowed(f"Say whether it is from {' or '.join(Attachment.Side.values)} the change.")
    name = checked_text(name.strip(), "file's name", 200) or "pasted"
    try:
        data = [each.model_dump() for each in results.read(text)]
    except results.ResultError as error:
        raise NotAllowed(f"{name}: {error}") from None
    attached = list(Attachment.objects.filter(revision=revision))
    if same := next((each for each in attached if (each.side, each.data) == (side, data)), None):
        return same
    if len(attached) >= MAX_ATTACHMENTS:
        raise NotAllowed(f"A revision holds at most {MAX_ATTACHMENTS} attachments. Remove one first.")
    return Attachment.objects.create(revision=revision, author=author, side=side, name=name, data=data)


@transaction.atomic
def remove(attachment: Attachment, user: User) -> None:
    _lock_for(attachment.revision, user)
    if attachment.author_id != user.pk:
        raise Forbidden("Only whoever attached it can remove it.")
    attachment.delete()


def _lock_for(revision: Revision, user: User) -> None:
    if not may_attach(revision, user):
        raise Forbidden("Only a review's author can attach figures to it. Others can quote theirs in a comment.")
    lock_unclosed(revision.review)
