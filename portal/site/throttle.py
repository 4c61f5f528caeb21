"""Which requests are limited, on pages, under /admin/ and in the API alike."""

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
from portal.people.rates import Exceeded, Rate

TRIES, TRIES_AN_ADDRESS, TRIES_AN_ACCOUNT, TRY_MINUTES = 10, 100, 50, 15
CHANGES_AN_HOUR = 5000
_COUNTED = "headroom.counted_tries"

# By the names of routes. Django's admin has a "login" too.
_TAKE_A_PASSWORD = {"login", "password", "password_change"}
SUBMISSIONS = {
    *("submit", "revise", "file-claim", "amend", "measure", "make-target", "measure-head", "upload-profile"),
    *("api-reviews-list", "api-revisions-list", "api-drafts-list", "api-claims-list", "api-runs-repeat"),
    *("api-targets-list", "api-heads-survey", "narrow", "attach", "api-attachments-list"),
}
"""Those that store an upload or ask for a runner's time."""


class Throttle(MiddlewareMixin):
    """A try at a password is counted before it is checked, so that many at once get no further than one by one."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        if request.method in SAFE_METHODS or request.path.startswith("/api/runner/"):
            return None
        is_a_try = _route(request) in _TAKE_A_PASSWORD
        rates = _on_tries(request) if is_a_try else _on_changes(request)
        try:
            for rate in rates:
                rate.count()
        except Exceeded as refusal:
            if is_a_try and refusal.is_first:
                account = User.objects.filter(username=_account(request)).first() or "an unknown account"
                log.record(log.Kind.SIGN_IN, f"was stopped from trying more passwords for {account}")
            return _too_many(request, refusal, offers_again=not is_a_try)
        request.META[_COUNTED] = rates if is_a_try else []
        return None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        # Each of these views answers the right password with a redirect and a renewed session.
        if request.META.get(_COUNTED) and response.status_code == 302 and request.session.modified:
            narrowest, *wider = request.META[_COUNTED]
            narrowest.forget()
            for rate in wider:
                rate.take_back()
        return response


def _on_tries(request: HttpRequest) -> list[Rate]:
    """The narrowest first. What it refuses counts against no other, so one address cannot lock an owner out."""
    account, address = _account(request), _network(request.META.get("REMOTE_ADDR", ""))
    return [
        Rate(TRIES, "wrong passwords", TRY_MINUTES, f"{address} {account}"),
        Rate(TRIES_AN_ADDRESS, "wrong passwords from one address", TRY_MINUTES, address),
        Rate(TRIES_AN_ACCOUNT, "wrong passwords for one account", TRY_MINUTES, account),
    ]


def _on_changes(request: HttpRequest) -> list[Rate]:
    """A person has one allowance, whichever tokens and browsers they use. Visitors can change nothing."""
    secret = tokens.sent_with(request) if request.path.startswith("/api/") else ""
    user = tokens.owner_of(secret) if secret else request.user
    if user is None or not user.is_authenticated or _route(request) == "logout":
        return []
    if _route(request) in SUBMISSIONS:
        return [Rate(settings.SUBMISSIONS_AN_HOUR, "submissions", 60, str(user.pk))]
    return [Rate(CHANGES_AN_HOUR, "changes", 60, str(user.pk))]


def _route(request: HttpRequest) -> str | None:
    return request.resolver_match.url_name if request.resolver_match else None


def _account(request: HttpRequest) -> str:
    """As the sign-in form will read it."""
    if _route(request) != "login":
        return request.user.get_username()
    return User.normalize_username(request.POST.get("username", "").strip()[:200].replace("\0", ""))


def _network(address: str) -> str:
    """Whoever has one IPv6 address usually has 2⁶⁴."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))


def _too_many(request: HttpRequest, refusal: Exceeded, *, offers_again: bool) -> HttpResponse:
    response: HttpResponse
    if request.path.startswith("/api/"):
        response = JsonResponse({"error": str(refusal), "code": "throttled", "problems": {}}, status=429)
    else:
        offers_again = offers_again and not request.FILES and not any("password" in name for name in request.POST)
        typed = list(request.POST.lists()) if offers_again else []
        response = render(request, "429.html", {"refusal": refusal, "typed": typed}, status=429)
    response["Retry-After"] = refusal.seconds
    return response
