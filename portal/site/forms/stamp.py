"""Stamps each form with the account that it was shown to, which is then known even after that sign-in has lapsed."""

from datetime import timedelta

from django import template
from django.contrib.auth.models import User
from django.core import signing
from django.http import HttpRequest
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html

register = template.Library()

FIELD, CSRF_FIELD = "shown_to", "csrfmiddlewaretoken"
_SALT, _MAX_AGE = "headroom.forms.stamp", timedelta(days=60)


@register.simple_tag(takes_context=True)
def csrf_token(context: template.Context) -> str:
    """Take the place of Django's tag, so that no form can lack the stamp."""
    token, user = CsrfTokenNode().render(context), getattr(getattr(context, "request", None), "user", None)
    if not isinstance(user, User):
        return token
    stamp = signing.TimestampSigner(salt=_SALT).sign(str(user.pk))
    return format_html('{}<input type="hidden" name="{}" value="{}">', token, FIELD, stamp)


def owner_of(request: HttpRequest) -> User | None:
    """Return the account that the posted form was shown to, if it can still sign in."""
    try:
        pk = signing.TimestampSigner(salt=_SALT).unsign(request.POST.get(FIELD, ""), _MAX_AGE)
    except signing.BadSignature:
        return None
    return User.objects.filter(pk=pk, is_active=True).first()


def route_of(request: HttpRequest) -> str | None:
    return request.resolver_match.url_name if request.resolver_match else None


def is_posted_form(request: HttpRequest) -> bool:
    """Tell a form from a call of the API, and from the look-ups that a form makes while it is being filled."""
    return request.method == "POST" and not request.path.startswith("/api/") and route_of(request) != "tried-before"
