from typing import Any

from django import template
from django.contrib.auth.models import User

from portal.overview import home
from portal.people.roles import Role, has_role
from portal.rejections.queries import lacking_a_conclusion

register = template.Library()


@register.inclusion_tag("overview/home.html")
def home_of(user: User) -> dict[str, Any]:
    return {
        "user": user,
        "tasks": home.waiting_for(user),
        "lacking": has_role(user, Role.REVIEWER) and lacking_a_conclusion().count(),
        "mine": home.reviews_of(user),
        "queue": home.queue(),
        "runners": home.runners(),
    }


@register.filter
def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:,.0f} s"
    return f"{seconds / 60:,.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
