"""Views for joining by invitation and for signing in, by password or by single sign-on."""

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from portal.core.links import absolute
from portal.pages.people.forms import JoinForm
from portal.people import invitations, oidc, sso
from portal.people.models import KeptForm


class SignIn(LoginView):
    def get_default_redirect_url(self) -> str:
        """Lead to the form that was kept when the last sign-in lapsed, if there is one."""
        form = KeptForm.objects.filter(owner=self.request.user.pk).order_by("pk").only("pk").last()
        return form.get_absolute_url() if form else super().get_default_redirect_url()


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
        return oidc.start(request, absolute(reverse("sso-return"), request))
    except oidc.ProviderError as error:
        return _redirect_with_error(request, f"Single sign-on failed. {error}")


@login_not_required
def sso_callback(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC_ISSUER:
        raise Http404
    try:
        sign_in = oidc.SignIn(request)
        destination = request.session.pop("after_sso", "") or settings.LOGIN_REDIRECT_URL
        if isinstance(request.user, User):
            sso.connect(request.user, sign_in)
            messages.success(request, "Single sign-on is connected.")
        else:
            auth.login(request, sso.account_for(sign_in))
    except oidc.ProviderError as error:
        return _redirect_with_error(request, f"Single sign-on failed. {error}")
    except sso.Refused as refusal:
        return _redirect_with_error(request, str(refusal))
    return redirect(destination)


def _redirect_with_error(request: HttpRequest, reason: str) -> HttpResponse:
    messages.error(request, reason)
    return redirect("settings" if request.user.is_authenticated else "login")
