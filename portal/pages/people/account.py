"""The pages of one's own settings, password and tokens."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import PasswordChangeView
from django.contrib.messages.views import SuccessMessageMixin
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.core.edits import edit_with_ticks
from portal.core.links import absolute
from portal.pages.people.forms import EmailForm, TokenForm
from portal.people import tokens
from portal.people.access import SignedInRequest, role_required
from portal.people.models import Person
from portal.people.roles import Role, role_of


@role_required(Role.READER)
def personal_settings(request: SignedInRequest) -> HttpResponse:
    user = request.user
    person = Person.objects.filter(user=user).first() or Person(user=user)
    saved = {"email": user.email, "wants_email": person.wants_email}
    edit, data = edit_with_ticks(EmailForm(initial=saved), request)
    form = EmailForm(data, initial=saved)
    if form.is_valid() and not edit.conflicts:
        user.email, person.wants_email = form.cleaned_data["email"], form.cleaned_data["wants_email"]
        user.save(update_fields=["email"])
        person.save()
        messages.success(request, "Saved.")
        return redirect("settings")
    context = {"form": form, "edit": edit, "role": role_of(user), "sends_email": bool(settings.EMAIL_HOST)}
    return render(request, "people/settings.html", context, status=409 if edit.conflicts else 200)


class ChangePassword(SuccessMessageMixin, PasswordChangeView):  # type: ignore[type-arg]  # Generic only in the stubs.
    template_name = "people/password.html"
    success_url = reverse_lazy("settings")
    success_message = "Your password is changed, and your other browsers are signed out."


@role_required(Role.READER)
@never_cache
def personal_tokens(request: SignedInRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), ""
    if form.is_valid():
        form, secret = TokenForm(), tokens.create(request.user, **form.cleaned_data)[1]
    context = {"form": form, "secret": secret, "tokens": request.user.tokens.all(), "site": absolute("/", request)}
    return render(request, "people/tokens.html", context)


@role_required(Role.READER)
@require_POST
def revoke(request: SignedInRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(request.user.tokens, pk=pk)
    token.delete()
    messages.success(request, f"Revoked {token}.")
    return redirect("tokens")
