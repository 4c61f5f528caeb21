"""The views that download a bundle, and that list, add and remove imports."""

import io
from dataclasses import dataclass

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from portal.bundles import field, files, questions, samples, services
from portal.bundles.exporting import bundle_of
from portal.bundles.format import Bundle
from portal.bundles.models import Upload
from portal.people.access import SignedInRequest, role_required
from portal.people.roles import Role
from portal.reviews.heads import imported_heads
from portal.reviews.models import Review
from portal.targets.queries import all_targets


def download_review(request: HttpRequest, pk: int) -> HttpResponse:
    return _download(request, f"review-{get_object_or_404(Review, pk=pk).pk}", [pk])


@role_required(Role.ADMIN)
def download_all(request: HttpRequest) -> HttpResponse:
    return _download(request, "reviews", [], request.GET.get("target", ""))


def imports(request: HttpRequest) -> HttpResponse:
    origins, heads = list(services.origins()), imported_heads()
    context = {
        "origins": [(origin, [head for head in heads if head.came_from(origin.name)]) for origin in origins],
        "offers_samples": samples.shipped() and not any(origin.is_sample for origin in origins),
        "field_count": field.loaded().count(),
        "offers_field": field.missing(),
        "targets": all_targets(),
    }
    return render(request, "sharing/imports.html", context)


@role_required(Role.ADMIN)
def change(request: SignedInRequest) -> HttpResponse:
    try:
        if request.method == "POST":
            messages.success(request, _change(request))
    except _Unconfirmed as asked:
        return render(request, "sharing/confirm.html", {"question": asked.question, "fields": asked.fields})
    except files.BundleError as error:
        messages.error(request, str(error))
    return redirect("imports")


@dataclass
class _Unconfirmed(Exception):
    question: questions.Question
    fields: dict[str, str]
    """What the answer posts."""


def _change(request: SignedInRequest) -> str:
    posted = request.POST

    def confirm(name: str, question: questions.Question | None) -> None:
        if question and "confirmed" not in posted:
            raise _Unconfirmed(question, {name: posted[name], "confirmed": "yes"})

    if "samples" in posted:
        if posted["samples"] != "remove":
            return samples.load()
        confirm("samples", questions.before_removing_samples())
        return samples.remove()
    if "field" in posted:
        if posted["field"] != "remove":
            return field.load()
        confirm("field", questions.before_removing_the_field())
        return field.remove()
    if "remove" in posted:
        if origin := next((each for each in services.origins() if each.name == posted["remove"]), None):
            confirm("remove", questions.before_removing(origin))
            services.remove(origin)
        return "It is removed."
    return _import(request, posted.get("name", "").strip().lower())


def _import(request: SignedInRequest, name: str) -> str:
    if digest := request.POST.get("confirmed"):
        bundle = _take_upload(request.user, digest)
    else:
        if (upload := request.FILES.get("bundle")) is None:
            raise files.BundleError("Choose a bundle first.")
        bundle = files.read(io.BytesIO(content := upload.read()))
        if "replace" in request.POST and (question := questions.before_replacing(bundle, name)):
            Upload.objects.update_or_create(owner=request.user, defaults={"content": content})
            raise _Unconfirmed(question, {"name": name, "confirmed": bundle.digest})
    return services.report(*services.add(bundle, name=name, replace=bool(digest)))


def _take_upload(owner: User, digest: str) -> Bundle:
    upload = Upload.objects.filter(owner=owner).first()
    if not upload or (bundle := files.read(io.BytesIO(upload.content))).digest != digest:
        raise files.BundleError("That upload has been used, or a later one took its place. Choose the bundle again.")
    upload.delete()
    return bundle


def _download(request: HttpRequest, name: str, numbers: list[int], target: str = "") -> HttpResponse:
    try:
        content = files.dump(bundle_of(numbers, target=target, name=name))
    except files.BundleError as error:
        messages.error(request, str(error))
        return redirect("imports")
    headers = {"Content-Disposition": f'attachment; filename="{name}.json.gz"'}
    return HttpResponse(content, content_type="application/gzip", headers=headers)
