from django.db.models import QuerySet

from portal.rejections.models import Rejection
from portal.reviews.models import Origin, Revision


def rejections() -> QuerySet[Rejection]:
    """The newest first."""
    return Rejection.objects.select_related("revision__review", "concluded_by", "pinned_by").order_by(
        "-created_at", "-pk"
    )


def lacking_a_conclusion() -> QuerySet[Rejection]:
    # Asked from the few origins down: a join from each draft up to its review grows with the portal.
    imported = Revision.objects.filter(review__origin__in=Origin.objects.all())
    return rejections().filter(concluded_by=None, stands=True).exclude(revision__in=imported)
