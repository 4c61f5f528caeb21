"""The pages that list, upload, show and delete profiles, and assign their kernels."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from portal.pages.profiles import result
from portal.pages.profiles.forms import AssignForm, KernelsForm, UploadForm
from portal.people.access import role_required
from portal.people.roles import Role, has_role
from portal.profiles import services
from portal.profiles.models import Profile
from runner.profiles import ProfileError

_PAGE_SIZE = 30


def profiles(request: HttpRequest) -> HttpResponse:
    listed = Profile.objects.select_related("owner").defer("data")
    page = Paginator(listed, _PAGE_SIZE).get_page(request.GET.get("page"))
    is_changing = any(profile.state == Profile.State.READING for profile in page)
    return render(request, "profiles/list.html", {"page": page, "is_changing": is_changing})


@role_required(Role.SUBMITTER)
def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if form.is_valid():
        try:
            return redirect(services.upload(owner=cast(User, request.user), **form.cleaned_data))
        except ProfileError as error:
            form.add_error("file", str(error))
    return render(request, "profiles/upload.html", {"form": form})


def profile(request: HttpRequest, pk: int) -> HttpResponse:
    return _page(request, get_object_or_404(Profile, pk=pk))


@require_POST
@login_required
def assign(request: HttpRequest, pk: int) -> HttpResponse:
    profile = _assignable(request, pk)
    if not (form := AssignForm(profile, request.POST)).is_valid():
        return _page(request, profile, form)
    services.assign(profile, form.cleaned_data["kernels"], form.cleaned_data["operator"], cast(User, request.user))
    messages.success(request, "Assigned. The figures and claims below follow.")
    return redirect(profile)


@require_POST
@login_required
def unassign(request: HttpRequest, pk: int) -> HttpResponse:
    profile = _assignable(request, pk)
    if not (form := KernelsForm(profile, request.POST)).is_valid():
        return _page(request, profile, AssignForm(profile, request.POST))
    services.unassign(profile, form.cleaned_data["kernels"], cast(User, request.user))
    messages.success(request, "The assignment is undone.")
    return redirect(profile)


def raw(request: HttpRequest, pk: int) -> HttpResponse:
    profile = get_object_or_404(Profile, pk=pk, state=Profile.State.READ)
    return JsonResponse(
        profile.assess().as_json(), headers={"Content-Disposition": f'attachment; filename="profile-{pk}.json"'}
    )


@require_POST
@login_required
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    profile = get_object_or_404(Profile, pk=pk)
    if profile.owner != request.user and not has_role(request.user, Role.ADMIN):
        raise PermissionDenied("Only the person who uploaded a profile, or an administrator, can delete it.")
    services.delete(profile)
    messages.success(request, f"Deleted {profile}.")
    return redirect("profiles")


def _assignable(request: HttpRequest, pk: int) -> Profile:
    profile = get_object_or_404(Profile, pk=pk, state=Profile.State.READ)
    if not profile.may_be_assigned_by(request.user):
        raise PermissionDenied("Only the submitter who uploaded a profile, or a reviewer, can assign its kernels.")
    return profile


def _page(request: HttpRequest, profile: Profile, refused: AssignForm | None = None) -> HttpResponse:
    context = {"profile": profile, "may_assign": profile.may_be_assigned_by(request.user)}
    if profile.state == Profile.State.READ:
        context |= result.context(profile, refused or AssignForm(profile))
    return render(request, "profiles/profile.html", context, status=400 if refused else 200)
