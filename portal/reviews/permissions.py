"""Decides who may do what to a review. The workflow enforces these rules, and pages offer only what they allow."""

from django.contrib.auth.models import AnonymousUser, User

from portal.people.roles import Role, has_role
from portal.reviews.models import Comment, Review, UnclaimedPatch


def may_manage(review: Review, user: User | AnonymousUser, others: Role = Role.REVIEWER) -> bool:
    """Return True if the user may change a review's reviewers, link and runs, as its author or with role `others`."""
    return not review.is_imported and has_role(user, Role.SUBMITTER if review.may_be_revised_by(user) else others)


def may_claim(patch: UnclaimedPatch, user: User | AnonymousUser) -> bool:
    return has_role(user, Role.SUBMITTER if user.pk == patch.author_id else Role.REVIEWER)


def may_withdraw(review: Review, user: User | AnonymousUser) -> bool:
    return not review.is_imported and has_role(user, Role.SUBMITTER if user.pk == review.author_id else Role.ADMIN)


def may_resolve(thread: Comment, user: User | AnonymousUser) -> bool:
    return has_role(user, Role.SUBMITTER) if user.pk == thread.author_id else may_manage(thread.review, user)


def may_edit(comment: Comment, user: User | AnonymousUser) -> bool:
    return user.pk == comment.author_id and has_role(user, Role.SUBMITTER)


def may_delete(comment: Comment, user: User | AnonymousUser) -> bool:
    """Return True for an administrator, and for the comment's author even if they may no longer comment."""
    return has_role(user, Role.READER if user.pk == comment.author_id else Role.ADMIN)
