"""A head's page and downloads, and the views that measure, recheck and revert it."""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from portal.jobs.queries import head_file, survey_progress
from portal.jobs.rechecks import rechecks_of
from portal.pages.targets.history import kernels_of
from portal.pages.targets.target import find
from portal.reviews.heads import Head
from portal.reviews.models import Move
from portal.sharing.wheel import wheel_response
from portal.targets.queries import archived_names
from portal.workflow import targets
from runner.export.wheel import NoPackage, package_of
from runner.results.baseline import engine_label
from runner.results.ladder import CHECKS_VERSION


class RevertForm(forms.Form):
    reason = forms.CharField(
        help_text="What went wrong, for the next person who has this idea.",
        widget=forms.Textarea({"rows": 3}),
        max_length=4000,
    )


def head(request: HttpRequest, name: str, number: int) -> HttpResponse:
    current = find(name)
    shown = _at(current, number)
    found = survey_progress(shown)
    kernels = [(kernel, rechecks_of(kernel.move.revision)) for kernel in kernels_of(shown)]
    context: dict[str, object] = {
        "target": shown.target,
        "head": shown,
        "current": current,
        "kernels": kernels,
        "is_rechecking": any(rechecks.pending for _, rechecks in kernels),
        "checks_version": CHECKS_VERSION,
        "survey": found,
        "is_archived": name in archived_names(),
    }
    if found.latest and (breakdown := found.latest.record.breakdown):
        context["surveyed_in"] = engine_label(shown.target, breakdown.engine)
    with suppress(NoPackage):
        package = context["package"] = package_of(shown.content)
        context["wheel_url"] = reverse("head-wheel", args=[name, number, package.filename.removesuffix(".whl")])
    return render(request, "targets/head.html", context)


def download(request: HttpRequest, name: str, number: int) -> HttpResponse:
    shown = head_file(_at(find(name), number))
    return HttpResponse(
        shown.model_dump_json(),
        content_type="application/json",
        headers={"Content-Disposition": f'attachment; filename="{shown.name}.json"'},
    )


def wheel(request: HttpRequest, name: str, number: int, stem: str) -> HttpResponse:
    """Serve the wheel under any name. The page links to the true one, as pip reads the package's name from the URL."""
    try:
        return wheel_response(_at(find(name), number))
    except NoPackage as error:
        raise Http404(str(error)) from None


def raw_survey(request: HttpRequest, name: str, number: int) -> HttpResponse:
    if (latest := survey_progress(_at(find(name), number)).latest) is None:
        raise Http404
    return JsonResponse(latest.data)


@login_required
def measure(request: HttpRequest, name: str, number: int) -> HttpResponse:
    return _queue(request, _at(find(name), number), targets.survey)


@login_required
def recheck(request: HttpRequest, name: str, number: int) -> HttpResponse:
    return _queue(request, _at(find(name), number), targets.recheck)


def _queue(request: HttpRequest, shown: Head, queue: Callable[[Head, User], None]) -> HttpResponse:
    try:
        if request.method == "POST":
            queue(shown, cast(User, request.user))
    except targets.NotAllowed as error:
        messages.error(request, str(error))
    return redirect(shown)


@login_required
def revert(request: HttpRequest, name: str, number: int) -> HttpResponse:
    acceptance = get_object_or_404(Move, target_name=name, number=number, is_revert=False)
    user, form = cast(User, request.user), RevertForm(request.POST if request.method == "POST" else None)
    if not acceptance.may_be_reverted_by(user):
        raise PermissionDenied("Only an administrator, or the reviewer who accepted it, can revert an acceptance.")
    try:
        if form.is_valid():
            move = targets.revert(acceptance, user, form.cleaned_data["reason"])
            messages.success(request, f"It is reverted. The baseline is now {move}.")
            return redirect("target", name)
    except targets.NotAllowed as error:
        form.add_error(None, str(error))
    context = {"acceptance": acceptance, "form": form}
    return render(request, "targets/revert.html", context, status=400 if form.errors else 200)


def _at(current: Head, number: int) -> Head:
    if number > current.number:
        raise Http404
    return current.at(number)
