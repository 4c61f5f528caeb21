"""The tag that tells readers when a page includes imported reviews."""

from typing import Any

from django import template
from django.db.models import Count, Q

from portal.reviews.models import Review, Revision

register = template.Library()


@register.inclusion_tag("sharing/among.html", takes_context=True)
def imported_notice(context: template.Context, best: int = 0) -> dict[str, Any]:
    """Say that a page mixes imported reviews with this portal's own, and name up to `best` accepted samples."""
    counts = Review.objects.filter(origin__isnull=False).aggregate(
        samples=Count("pk", filter=Q(origin__is_sample=True)), others=Count("pk", filter=Q(origin__is_sample=False))
    )
    accepted = Revision.objects.filter(review__origin__is_sample=True, decision__outcome=Review.State.ACCEPTED)
    shown = accepted.exclude(gain=None).exclude(moves__is_revert=True).select_related("review")
    return counts | {"may_administer": context.get("may_administer"), "best": shown.order_by("-gain", "pk")[:best]}
