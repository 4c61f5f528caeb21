"""Applies rate limits to passwords and changes, on pages, under /admin/ and in the API alike."""

import ipaddress
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin
from rest_framework.permissions import SAFE_METHODS

from portal.audit import log
from portal.people import tokens
from portal.people.rate_limits import RateLimit, RateLimitExceeded
from portal.site.forms import kept
from portal.site.forms.stamp import route_of

TRIES, TRIES_AN_ADDRESS, TRIES_AN_ACCOUNT, TRY_MINUTES = 10, 100, 50, 15
CHANGES_AN_HOUR = 5000
_COUNTED = "headroom.counted_tries"

# The names of the routes that check a password. Django's admin has a "login" too.
_TAKE_A_PASSWORD = {"login", "password", "password_change"}
SUBMISSIONS = {
    *("submit", "revise", "file-claim", "amend", "measure", "make-target", "measure-head", "upload-profile"),
    *("api-reviews-list", "api-revisions-list", "api-drafts-list", "api-claims-list", "api-runs-repeat"),
    *("api-runs-narrow", "api-patches-list", "claim-patch"),
    *("api-targets-list", "api-heads-survey", "narrow", "attach", "api-attachments-list"),
}
"""The routes that store an upload or ask for a runner's time."""


class Throttle(MiddlewareMixin):
    """Middleware that counts a request before its view runs, so that parallel guesses at a password gain nothing."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        if request.method in SAFE_METHODS or request.path.startswith("/api/runner/"):
            return None
        checks_password = route_of(request) in _TAKE_A_PASSWORD
        rates = _password_limits(request) if checks_password else _change_limits(request)
        try:
            for rate in rates:
                rate.count()
        except RateLimitExceeded as refusal:
            if checks_password and refusal.is_first:
                account = User.objects.filter(username=_account(request)).first() or "an unknown account"
                log.record(log.Kind.SIGN_IN, f"was stopped from trying more passwords for {account}")
            return _too_many(request, refusal, keeps_input=not checks_password)
        request.META[_COUNTED] = rates if checks_password else []
        return None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        # Each of these views answers the right password with a redirect and a renewed session.
        if request.META.get(_COUNTED) and response.status_code == 302 and request.session.modified:
            narrowest, *wider = request.META[_COUNTED]
            narrowest.reset()
            for rate in wider:
                rate.refund()
        return response


def _password_limits(request: HttpRequest) -> list[RateLimit]:
    """Return the limits on password guesses, the narrowest first.

    A guess that it refuses counts against no other, so one address cannot lock an owner out.
    """
    account, address = _account(request), _network(request.META.get("REMOTE_ADDR", ""))
    return [
        RateLimit(TRIES, "wrong passwords", TRY_MINUTES, f"{address} {account}"),
        RateLimit(TRIES_AN_ADDRESS, "wrong passwords from one address", TRY_MINUTES, address),
        RateLimit(TRIES_AN_ACCOUNT, "wrong passwords for one account", TRY_MINUTES, account),
    ]


def _change_limits(request: HttpRequest) -> list[RateLimit]:
    """Return a person's limit, which all their tokens and browsers share. Visitors can change nothing, so have none."""
    secret = tokens.sent_with(request) if request.path.startswith("/api/") else ""
    user = tokens.owner_of(secret) if secret else request.user
    if user is None or not user.is_authenticated or route_of(request) == "logout":
        return []
    if route_of(request) in SUBMISSIONS:
        return [RateLimit(settings.SUBMISSIONS_AN_HOUR, "submissions", 60, str(user.pk))]
    return [RateLimit(CHANGES_AN_HOUR, "changes", 60, str(user.pk))]


def _account(request: HttpRequest) -> str:
    """Return the user name whose password is being checked, normalised as the sign-in form does."""
    if route_of(request) != "login":
        return request.user.get_username()
    return User.normalize_username(request.POST.get("username", "").strip()[:200].replace("\0", ""))


def _network(address: str) -> str:
    """Reduce an IPv6 address to its /64 network, since whoever has one address usually has them all."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))


def _too_many(request: HttpRequest, refusal: RateLimitExceeded, *, keeps_input: bool) -> HttpResponse:
    response: HttpResponse
    if request.path.startswith("/api/"):
        response = JsonResponse({"error": str(refusal), "code": "throttled", "problems": {}}, status=429)
    else:
        keeps_input = keeps_input and not any("password" in name for name in request.POST)
        typed = list(request.POST.lists()) if keeps_input else []
        if typed and request.FILES and isinstance(request.user, User):
            typed.append((kept.FIELD, [str(kept.keep(request, request.user).pk)]))
        response = render(request, "429.html", {"refusal": refusal, "typed": typed}, status=429)
    response["Retry-After"] = refusal.seconds
    return response
