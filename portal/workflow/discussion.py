"""Posts, edits and deletes comments, resolves threads, and adds and removes reviewers."""

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from portal.audit import log
from portal.core.edits import Seen
from portal.people.roles import Role, has_role
from portal.reviews.head_code import head_code
from portal.reviews.heads import current_head
from portal.reviews.models import Comment, Event, Review, Revision
from portal.reviews.permissions import may_delete, may_edit, may_resolve
from portal.workflow import events
from portal.workflow.errors import Forbidden, NotAllowed, checked_text, require, require_not_imported, require_seen
from portal.workflow.preconditions import lock, require_may_manage

_MAX_QUOTE = 300


@transaction.atomic
def comment(
    review: Review,
    author: User,
    body: str,
    *,
    revision: Revision | None = None,
    path: str = "",
    line: int | None = None,
    head: int | None = None,
    needs_resolving: bool | None = None,
) -> Comment:
    """Start a thread, by default on the latest revision.

    By default only a thread on a line needs resolving. With `head`, the line is in the kernel that the head of that
    number has for the operator.
    """
    lock(review)  # A concurrent acceptance either sees this thread or commits before it.
    revision = revision or review.revisions.order_by("number").last()
    if revision and revision.review_id != review.pk:
        raise NotAllowed("That revision is of another review.")
    first = Comment(review=review, revision=revision)
    if path or line is not None:
        first.path, first.line, first.head, first.quote = path, line, head, _quote(revision, path, line, head)
    first.needs_resolving = bool(path) if needs_resolving is None else needs_resolving
    return _post(first, author, body)


@transaction.atomic
def reply(thread: Comment, author: User, body: str) -> Comment:
    """Add a comment to a thread, which is given as any of its comments."""
    first = _lock_thread(thread)
    return _post(Comment(review=first.review, revision=first.revision, thread=first), author, body)


@transaction.atomic
def edit_comment(comment: Comment, user: User, body: str, seen: Seen | None = None) -> Comment:
    """Replace a comment's text, unless its `body` is no longer one in `seen`. The audit log keeps what it was."""
    require_may_edit(comment, user)
    comment, body = _lock_comment(comment), _checked_body(body)
    require_seen({"body": comment.body}, {"body": body}, seen)
    if body != comment.body:
        _keep_text(comment, user, f"edited comment {comment.pk}")
        comment.body, comment.edited_at = body, timezone.now()
        comment.save(update_fields=["body", "edited_at"])
        events.record(Event.Kind.COMMENT_EDITED, comment.revision or comment.review, user, comment=comment.pk)
    return comment


@transaction.atomic
def delete_comment(comment: Comment, user: User) -> None:
    """Delete a comment, but not the replies to it. The audit log keeps its text."""
    require_may_delete(comment, user)
    comment = _lock_comment(comment)
    _keep_text(comment, user, f"deleted comment {comment.pk} by {comment.author}")
    comment.body, comment.deleted_at = "", timezone.now()
    comment.save(update_fields=["body", "deleted_at"])
    first = Comment.objects.filter(pk=comment.thread_id or comment.pk)
    if not first.shown().exists():  # Nobody could see the thread to resolve it.
        first.update(needs_resolving=False, resolved_by=None)
    events.record(Event.Kind.COMMENT_DELETED, comment.revision or comment.review, user, comment=comment.pk)


def require_may_edit(comment: Comment, user: User) -> None:
    require_not_imported(comment.review.is_imported)
    if not may_edit(comment, user):
        raise Forbidden("Only a comment's author can edit it, and needs the submitter role.")


def require_may_delete(comment: Comment, user: User) -> None:
    require_not_imported(comment.review.is_imported)
    if not may_delete(comment, user):
        raise Forbidden("Only a comment's author or an administrator can delete it.")


@transaction.atomic
def resolve(thread: Comment, user: User, resolved: bool = True) -> None:
    """Resolve a thread, or with `resolved` false make it block acceptance again."""
    thread = _lock_thread(thread)
    if not may_resolve(thread, user):
        raise Forbidden("Only whoever started a thread, the review's author or a reviewer can resolve or reopen it.")
    if thread.is_unresolved == resolved:
        thread.needs_resolving, thread.resolved_by = True, user if resolved else None
        thread.save(update_fields=["needs_resolving", "resolved_by"])
        kind = Event.Kind.RESOLVED if resolved else Event.Kind.UNRESOLVED
        events.record(kind, thread.revision or thread.review, user, comment=thread.pk)


@transaction.atomic
def add_reviewer(review: Review, user: User, reviewer: User) -> None:
    require_may_manage(review, user, "ask for a review")
    if not has_role(reviewer, Role.REVIEWER):
        raise NotAllowed(f"{reviewer} does not have the reviewer role. An administrator can give it.")
    if not lock(review).reviewers.contains(reviewer):
        review.reviewers.add(reviewer)
        events.record(Event.Kind.REVIEWER_ADDED, review, user, reviewer=reviewer.pk, name=reviewer.username)


@transaction.atomic
def remove_reviewer(review: Review, user: User, reviewer: User) -> None:
    """Remove a reviewer from the review. Their answers and threads stay."""
    require_may_manage(review, user, "remove a reviewer")
    if lock(review).reviewers.contains(reviewer):
        review.reviewers.remove(reviewer)
        events.record(Event.Kind.REVIEWER_REMOVED, review, user, reviewer=reviewer.pk, name=reviewer.username)


def _lock_thread(comment: Comment) -> Comment:
    """Lock the review, and return the first comment of a comment's thread as it is now."""
    lock(comment.review)
    if first := Comment.objects.shown().filter(pk=comment.thread_id or comment.pk).first():
        return first
    raise NotAllowed("This thread has been deleted. Start a new one.")


def _lock_comment(comment: Comment) -> Comment:
    lock(comment.review)
    if current := Comment.objects.undeleted().filter(pk=comment.pk).first():
        return current
    raise NotAllowed("This comment has been deleted.")


def _keep_text(comment: Comment, user: User, action: str) -> None:
    text = f"{action} on review {comment.review_id}, which read:"
    log.record(log.Kind.COMMENT, text, by=user, detail=comment.body, path=comment.get_absolute_url())


def _checked_body(body: str) -> str:
    return checked_text(body, "comment", Comment.MAX_LENGTH, required=True)


def _post(new: Comment, author: User, body: str) -> Comment:
    require(author, Role.SUBMITTER, "comment")
    new.author, new.body = author, _checked_body(body)
    new.save()
    events.record(Event.Kind.COMMENTED, new.revision or new.review, author, comment=new.pk)
    return new


def _quote(revision: Revision | None, path: str, line: int | None, head: int | None) -> str:
    if revision is None:
        raise NotAllowed("A draft has no lines yet. Comment on the review as a whole.")
    files = revision.submission.files
    if head is not None:
        current = current_head(revision.target)
        if not 0 <= head <= current.number:
            raise NotAllowed(f"The baselines of {current.target.name} are numbered 0 to {current.number}.")
        files = head_code(current.at(head), revision.manifest).files
        if not files:
            raise NotAllowed(f"Baseline {head} has no kernel for this operator, and so no line to comment on.")
    if path not in files:
        raise NotAllowed(f"There is no file {path[:100]!r}. Choose one of {', '.join(files)}.")
    lines: list[str] = files[path].removesuffix("\n").split("\n")
    if line is None or not 1 <= line <= len(lines):
        raise NotAllowed(f"Choose a line of {path}, from 1 to {len(lines)}.")
    return lines[line - 1][:_MAX_QUOTE]
