"""Views for joining by invitation and for single sign-on. Django's own view takes passwords."""

import logging

from authlib.common.errors import AuthlibBaseError
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST
from joserfc.errors import JoseError

from portal.core.links import absolute
from portal.pages.people.forms import JoinForm
from portal.people import invitations, sso

logger = logging.getLogger(__name__)

# Requests' errors are OSErrors, and an answer of the wrong shape raises one of the last two.
_PROVIDER_ERRORS = (AuthlibBaseError, JoseError, OSError, KeyError, ValueError)


@login_not_required
def join(request: HttpRequest, secret: str) -> HttpResponse:
    if invitation := invitations.find(secret):
        form = JoinForm(request.POST or None, initial={"email": invitation.email})
        if not form.is_valid():
            return render(request, "people/join.html", {"form": form, "invitation": invitation})
        user = form.save(commit=False)
        if invitations.redeem(invitation, user):
            auth.login(request, user)
            messages.success(request, f"Welcome, {user}.")
            return redirect(settings.LOGIN_REDIRECT_URL)
    return render(request, "people/join.html", status=410)


@login_not_required
@require_POST
def sso_start(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC_ISSUER:
        raise Http404
    destination = request.POST.get("next", "")
    is_here = destination.startswith("/") and url_has_allowed_host_and_scheme(destination, allowed_hosts=None)
    request.session["after_sso"] = destination if is_here else ""
    try:
        response: HttpResponse = sso.provider().authorize_redirect(request, absolute(reverse("sso-return"), request))
    except _PROVIDER_ERRORS as error:
        return _failed(request, error)
    return response


@login_not_required
def sso_callback(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC_ISSUER:
        raise Http404
    try:
        claims = sso.provider().authorize_access_token(request)["userinfo"]
    except _PROVIDER_ERRORS as error:
        return _failed(request, error)
    destination = request.session.pop("after_sso", "") or settings.LOGIN_REDIRECT_URL
    try:
        if isinstance(request.user, User):
            sso.connect(request.user, claims)
            messages.success(request, "Single sign-on is connected.")
        else:
            auth.login(request, sso.account_for(claims))
    except sso.Refused as refusal:
        return _redirect_with_error(request, str(refusal))
    return redirect(destination)


def _failed(request: HttpRequest, error: Exception) -> HttpResponse:
    logger.warning("Single sign-on failed: %r", error)
    return _redirect_with_error(request, "Single sign-on failed. Try again; if it persists, the portal's log says why.")


def _redirect_with_error(request: HttpRequest, reason: str) -> HttpResponse:
    messages.error(request, reason)
    return redirect("settings" if request.user.is_authenticated else "login")
