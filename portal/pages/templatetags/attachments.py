"""The tag that shows an author's own figures on a review."""

from typing import Any

from django import template

from portal.attachments import services
from portal.attachments.comparison import pairs
from portal.attachments.models import Attachment
from portal.jobs.queries import Progress
from portal.reviews.models import Revision

register = template.Library()


@register.inclusion_tag("attachments/figures.html", takes_context=True)
def authors_figures(context: template.Context, revision: Revision, progress: Progress) -> dict[str, Any]:
    attachments = list(Attachment.objects.filter(revision=revision).select_related("author"))
    return {
        "revision": revision,
        "gain": progress.comparison.gain,
        "attachments": attachments,
        "pairs": list(pairs(attachments)),
        "may_attach": not revision.review.is_closed and services.may_attach(revision, context["user"]),
    }
