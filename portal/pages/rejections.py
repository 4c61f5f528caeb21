"""Views that record, conclude, pin and delete a rejection, and release a hold."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from portal.core.edits import Edit, labels_of
from portal.pages.reviews.review import find
from portal.people.roles import Role, has_role
from portal.rejections import holds, queries, services
from portal.rejections.forms import ConclusionForm, ExternalRejectionForm
from portal.rejections.models import Rejection
from portal.rejections.threads import thread_of
from portal.workflow.errors import Forbidden, NotAllowed


def rejection(request: HttpRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(queries.rejections(), pk=pk)
    if found.revision:
        return redirect(found)
    context = {"rejection": found, "others": queries.of_thread(found.link, but=found.pk)}
    return render(request, "rejections/rejection.html", context)


@login_required
def record(request: HttpRequest) -> HttpResponse:
    if not has_role(request.user, Role.SUBMITTER):
        raise PermissionDenied("To record a rejection you need the submitter role. Ask an administrator for it.")
    form = ExternalRejectionForm(request.POST if request.method == "POST" else None)
    same = _unheeded_duplicates(form)
    if form.is_valid() and not same:
        return redirect(services.record_from_elsewhere(cast(User, request.user), **form.cleaned_data))
    return render(request, "rejections/edit.html", {"form": form, "same": same}, status=400 if form.errors else 200)


@login_required
def conclude(request: HttpRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(queries.rejections(), pk=pk)
    if not services.may_conclude(found, request.user):
        raise PermissionDenied("Only a reviewer can change this conclusion. Say what you would change in a comment.")
    form = services.form_for(found)
    edit = Edit(form.initial, request.POST, labels_of(form))
    if request.method == "POST":
        form = services.form_for(found, edit.values)
    if "confirm" in request.POST:  # The draft is confirmed without changes.
        form = services.form_for(found, form.initial)
    same = _unheeded_duplicates(form)
    if form.is_valid() and not (same or edit.conflicts):
        services.conclude(found, cast(User, request.user), **form.cleaned_data)
        messages.success(request, "The conclusion is recorded.")
        return redirect(found)
    context = {"form": form, "rejection": found, "edit": edit, "same": same}
    return render(request, "rejections/edit.html", context, status=400 if form.errors else 200)


def _unheeded_duplicates(form: ConclusionForm) -> list[Rejection]:
    """Return the rejections that have the thread of a new link, unless the user was told of them and went on."""
    if not form.is_valid() or "link" not in form.changed_data:
        return []
    link = form.cleaned_data["link"]
    return [] if form.data.get("anyway") == thread_of(link) else list(queries.of_thread(link, but=form.instance.pk))


@login_required
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    found, user = get_object_or_404(queries.rejections(), pk=pk), cast(User, request.user)
    try:
        services.require_may_delete(found, user)
    except NotAllowed as error:
        raise PermissionDenied(str(error)) from None
    if request.method != "POST":
        return render(request, "rejections/delete.html", {"rejection": found})
    services.delete(found, user)
    messages.success(request, f"“{found}” is deleted.")
    return redirect("rejections")


@login_required
def pin(request: HttpRequest, pk: int) -> HttpResponse:
    found, user = get_object_or_404(queries.rejections(), pk=pk), cast(User, request.user)
    try:
        if "unpin" in request.POST:
            services.unpin(found, user)
            messages.success(request, "It is no longer a lesson.")
        elif request.method == "POST":
            services.pin(found, user)
            messages.success(request, f"It is pinned to {found.operator} as a lesson.")
    except Forbidden as error:
        raise PermissionDenied(str(error)) from None
    except NotAllowed as error:
        messages.error(request, str(error))
    return redirect(found)


@login_required
def run_anyway(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    revision = find(pk, number)
    try:
        if request.method == "POST":
            holds.run_anyway(revision, cast(User, request.user), request.POST.get("reason", ""))
    except Forbidden as error:
        raise PermissionDenied(str(error)) from None
    except NotAllowed as error:
        messages.error(request, str(error))
    return redirect(revision)
