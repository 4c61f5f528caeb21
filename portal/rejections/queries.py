"""Reads rejections from the database."""

from django.db.models import QuerySet

from kernels import operators
from portal.rejections.models import Rejection
from portal.reviews.models import Origin, Revision


def rejections() -> QuerySet[Rejection]:
    """Return all rejections, the newest first."""
    return Rejection.objects.select_related("revision__review", "concluded_by", "pinned_by").order_by(
        "-created_at", "-pk"
    )


def about(operator: str) -> QuerySet[Rejection]:
    """Return the rejections of an operator and of the fusions that have it, or with no operator all rejections."""
    return rejections().filter(operator__in=operators.including(operator)) if operator else rejections()


def lacking_a_conclusion() -> QuerySet[Rejection]:
    # The query starts from the few origins, since a join from each draft to its review grows with the portal.
    imported = Revision.objects.filter(review__origin__in=Origin.objects.all())
    return rejections().filter(concluded_by=None, stands=True).exclude(revision__in=imported)
