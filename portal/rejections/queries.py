from django.db.models import QuerySet

from portal.rejections.models import Rejection


def rejections() -> QuerySet[Rejection]:
    """The newest first."""
    return Rejection.objects.select_related("revision__review", "concluded_by", "pinned_by").order_by(
        "-created_at", "-pk"
    )


def lacking_a_conclusion() -> QuerySet[Rejection]:
    return rejections().filter(concluded_by=None, stands=True, revision__review__origin=None)
