"""Keeps a form that arrives after its sign-in has lapsed, and lets its owner send it again once signed in."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.cache import never_cache

from portal.core.refusals import refusal
from portal.people import reading
from portal.people.models import KeptForm
from portal.site.forms import kept, stamp

_PROSE = ("body", "title", "name", "reason", "conclusion", "hypothesis")
_NOT_SHOWN = ("next", "template", "seen", "rest")
_PANES = "form-"
"""Starts the names of the fields that hold a submission's files."""
_SHOWS_IT_AGAIN = (400, 409, 429)
_SIGN_IN = "Your sign-in has lapsed. What you sent is kept: sign in to send it again."


class KeepLapsed(MiddlewareMixin):
    """Middleware for a form whose CSRF token is good. `csrf_failure` gets the others."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> HttpResponse | None:
        if not (stamp.is_posted_form(request) and (owner := stamp.owner_of(request))):
            return None
        if owner == request.user:
            kept.attach_files(request, owner)
            return None
        is_for_anyone = not getattr(view, "login_required", True) or stamp.route_of(request) == "logout"
        changes_nothing = getattr(view, "csrf_exempt", False) and reading.may_read(request)
        return None if is_for_anyone or changes_nothing else _keep(request, owner)

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if response.status_code < 400 or response.status_code in _SHOWS_IT_AGAIN:
            kept.forget_attached(request)
        return response


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Answer a form whose CSRF token is not the browser's. Each sign-in renews that, so it is seldom an attack."""
    is_old = stamp.is_posted_form(request) and not reason.startswith(("Origin", "Referer"))
    route = stamp.route_of(request)
    if is_old and route == "login" and stamp.CSRF_FIELD in request.POST:
        back = kept.own_page(request, request.POST.get("next", ""))
        if request.user.is_authenticated:  # Another tab has signed in.
            return redirect(back)
        messages.warning(request, "That page was open for too long. Sign in again.")
        return redirect_to_login(back)
    if is_old and (owner := stamp.owner_of(request)):
        return redirect("login") if route == "logout" and not request.user.is_authenticated else _keep(request, owner)
    advice = "Go back, copy what you typed, reload the page and send it again."
    return refusal(request, 403, "forbidden", f"This form is too old, or came from another site. {advice} ({reason})")


@login_required
@never_cache
def resend(request: HttpRequest, pk: int) -> HttpResponse:
    """Show a kept form to its owner, who sends it or discards it."""
    form = kept.find(pk, request.user)
    if form is None:
        return render(request, "forms/kept.html", status=404)
    if request.method == "POST":
        form.delete()
        messages.success(request, "It is discarded.")
        return redirect(form.page)
    prose = [(name, value) for name, value in form.fields if _is_prose(name, value)]
    others = [(name, value) for name, value in form.fields if not _is_prose(name, value)]
    listed = [
        (_label(name, form), value)
        for name, value in others
        if value and name not in _NOT_SHOWN and not name.startswith(_PANES)
    ]
    context = {"kept": form, "prose": [(_label(name, form), name, value) for name, value in prose], "others": others}
    return render(request, "forms/kept.html", context | {"listed": listed})


def _keep(request: HttpRequest, owner: User) -> HttpResponse:
    if stamp.CSRF_FIELD not in request.POST:  # A script sent it, so it is still on the page.
        return refusal(request, 401, "unauthenticated", "Your sign-in has lapsed. Save, and you are asked to sign in.")
    if any("password" in name for name in request.POST):
        messages.warning(request, "Your sign-in has lapsed or changed. Passwords are never kept, so type them again.")
        return redirect(request.get_full_path())
    kept.attach_files(request, owner)
    address = kept.keep(request, owner).get_absolute_url()
    if request.user.is_authenticated:
        return redirect(address)
    messages.warning(request, _SIGN_IN)
    return redirect_to_login(address)


def _is_prose(name: str, value: str) -> bool:
    return bool(value) and name not in _NOT_SHOWN and (name in _PROSE or len(value.split()) > 1)


def _label(name: str, form: KeptForm) -> str:
    if name.startswith(_PANES) and name.endswith("-text"):
        return str(dict(form.fields).get(name.replace("-text", "-name")) or "A file")
    return "Comment" if name == "body" else name.replace("_", " ").replace("-", " ").capitalize()
