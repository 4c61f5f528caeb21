"""The tag that tells readers when a page includes imported reviews."""

from typing import Any

from django import template
from django.db.models import Count, Q

from portal.reviews.models import Review

register = template.Library()


@register.inclusion_tag("sharing/among.html", takes_context=True)
def imported_notice(context: template.Context) -> dict[str, Any]:
    """Say that a page mixes imported reviews with this portal's own."""
    counts = Review.objects.filter(origin__isnull=False).aggregate(
        samples=Count("pk", filter=Q(origin__is_sample=True)), others=Count("pk", filter=Q(origin__is_sample=False))
    )
    return counts | {"may_administer": context.get("may_administer")}
