"""The pages that list, upload, show and delete profiles."""

from typing import cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from portal.pages.profiles.forms import UploadForm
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
    return render(request, "profiles/profile.html", {"profile": get_object_or_404(Profile, pk=pk)})


def raw(request: HttpRequest, pk: int) -> HttpResponse:
    profile = get_object_or_404(Profile, pk=pk, state=Profile.State.READ)
    return JsonResponse(profile.data, headers={"Content-Disposition": f'attachment; filename="profile-{pk}.json"'})


@require_POST
@login_required
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    profile = get_object_or_404(Profile, pk=pk)
    if profile.owner != request.user and not has_role(request.user, Role.ADMIN):
        raise PermissionDenied("Only the person who uploaded a profile, or an administrator, can delete it.")
    services.delete(profile)
    messages.success(request, f"Deleted {profile}.")
    return redirect("profiles")
