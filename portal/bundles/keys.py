"""Names each part of an import by what a later export of the same history repeats.

A bundle's own ids would not do, since another portal's bundle has the same ones.
"""

from datetime import UTC

from portal.bundles import format
from portal.reviews.models import Comment, Review, Revision


def of_review(review: Review | format.Review) -> str:
    return f"{review.operator} {review.created_at.astimezone(UTC).isoformat()}"


def of_comment(review_id: int, comment: Comment | format.Comment) -> str:
    return f"{review_id} {comment.created_at.astimezone(UTC).isoformat()}"


def of_rejection(revision: Revision) -> str:
    return f"{revision.review_id} {revision.number}"
