from typing import Any

from django import template
from django.contrib.auth.models import User

from portal.operators import shares
from portal.overview import home
from portal.people.roles import Role, has_role
from portal.rejections.queries import lacking_a_conclusion

register = template.Library()


@register.inclusion_tag("overview/needs_you.html")
def needs(user: User) -> dict[str, Any]:
    return {
        "tasks": home.waiting_for(user),
        "lacking": has_role(user, Role.REVIEWER) and lacking_a_conclusion().count(),
        "mine": home.reviews_of(user),
    }


@register.inclusion_tag("overview/headroom.html")
def most_headroom() -> dict[str, Any]:
    return {"shares": shares.most_headroom(home.SHOWN)}


@register.inclusion_tag("overview/fleet.html")
def queue_and_runners() -> dict[str, Any]:
    return {"queue": home.queue(), "runners": home.runners()}


@register.filter
def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:,.0f} s"
    return f"{seconds / 60:,.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
