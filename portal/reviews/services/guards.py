"""What the services check first: who may act, and that nobody else is acting on the review."""

from django.contrib.auth.models import AnonymousUser, User

from portal.people.roles import Role, has_role
from portal.reviews.errors import Forbidden, NotAllowed, require_own
from portal.reviews.models import Review, Revision

MAX_PROSE = 4000


def lock(review: Review) -> Review:
    """Hold a review until the transaction ends, so that of two changes at once the second sees the first."""
    require_own(review.is_imported)
    return Review.objects.select_for_update(no_key=True).get(pk=review.pk)


def lock_unclosed(review: Review) -> Review:
    review = lock(review)
    if review.is_closed:
        raise NotAllowed(f"This review has already been {review.state}.")
    return review


def lock_as_latest(revision: Revision) -> Review:
    review = lock_unclosed(revision.review)
    if review.latest() != revision:
        raise NotAllowed("There is a newer revision. Look at that one first.")
    return review


def may_steer(review: Review, user: User | AnonymousUser, others: Role = Role.REVIEWER) -> bool:
    """Its author may, and those of a higher role."""
    return not review.is_imported and has_role(user, Role.SUBMITTER if review.may_be_revised_by(user) else others)


def require_steering(review: Review, user: User, action: str) -> None:
    require_own(review.is_imported)
    if not may_steer(review, user):
        raise Forbidden(f"Only the review's author or a reviewer can {action}.")


def may_withdraw(review: Review, user: User | AnonymousUser) -> bool:
    return not review.is_imported and has_role(user, Role.SUBMITTER if user.pk == review.author_id else Role.ADMIN)
