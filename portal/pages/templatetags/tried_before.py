from typing import Any

from django import template

from portal.reviews.models import Review, Revision
from portal.search import similar

register = template.Library()


@register.inclusion_tag("search/similar.html")
def tried_before(about: Review | Revision) -> dict[str, Any]:
    """List similar rejections on a review's page. A form includes "search/while_typing.html" instead."""
    return {"similar": similar.to_review(about) if isinstance(about, Review) else similar.to_revision(about)}
