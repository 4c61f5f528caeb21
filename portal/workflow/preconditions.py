"""The checks before a change: that the user may make it, and that nobody else is changing the review."""

from django.contrib.auth.models import User

from portal.reviews.models import Review, Revision
from portal.reviews.permissions import may_manage
from portal.workflow.errors import Forbidden, NotAllowed, require_not_imported

MAX_PROSE = 4000


def lock(review: Review) -> Review:
    """Lock a review until the transaction ends, so that of two changes at once the second sees the first."""
    require_not_imported(review.is_imported)
    return Review.objects.select_for_update(no_key=True).get(pk=review.pk)


def lock_unclosed(review: Review) -> Review:
    review = lock(review)
    if review.is_closed:
        raise NotAllowed(f"This review has already been {review.standing}.")
    return review


def lock_as_latest(revision: Revision) -> Review:
    review = lock_unclosed(revision.review)
    if review.latest() != revision:
        raise NotAllowed("There is a newer revision. Look at that one first.")
    return review


def require_may_manage(review: Review, user: User, action: str) -> None:
    require_not_imported(review.is_imported)
    if not may_manage(review, user):
        raise Forbidden(f"Only the review's author or a reviewer can {action}.")
