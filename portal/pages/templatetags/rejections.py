from collections.abc import Iterable
from typing import Any

from django import template

from portal.people.roles import Role, has_role
from portal.rejections import holds, queries, services
from portal.rejections.models import Hold, Rejection
from portal.reviews.models import Revision
from portal.reviews.permissions import may_manage

register = template.Library()

_SHOWN = 4


@register.inclusion_tag("rejections/card.html", takes_context=True)
def rejection_card(context: template.Context, about: Revision | Rejection) -> dict[str, Any]:
    """Show a rejection, or nothing for a revision that was never rejected."""
    rejection = about if isinstance(about, Rejection) else queries.rejections().filter(revision=about).first()
    return {
        "rejection": rejection,
        "may_conclude": rejection and services.may_conclude(rejection, context["user"]),
        "may_delete": rejection and services.may_delete(rejection, context["user"]),
        "may_pin": rejection
        and rejection.stands
        and not rejection.is_draft
        and has_role(context["user"], Role.REVIEWER),
    }


@register.inclusion_tag("rejections/from_the_field.html")
def from_the_field(rejections: Iterable[Rejection]) -> dict[str, Any]:
    """List the field's rejections on a hub: a few, and the rest behind a click."""
    found = list(rejections)
    return {"rejections": found[:_SHOWN], "more": found[_SHOWN:], "count": len(found)}


@register.inclusion_tag("rejections/hold.html", takes_context=True)
def hold_notice(context: template.Context, revision: Revision) -> dict[str, Any]:
    hold = Hold.objects.filter(revision=revision).select_related("rejection__revision__review", "released_by").first()
    return {
        "revision": revision,
        "hold": hold,
        "is_held": hold and holds.is_held(revision),
        "may_release": may_manage(revision.review, context["user"]),
    }
