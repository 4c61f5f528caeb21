"""The views that download a bundle, and that list, add and remove imports."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from portal.bundles import files, samples, services
from portal.bundles.exporting import bundle_of
from portal.people.access import role_required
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
        "targets": all_targets(),
    }
    return render(request, "sharing/imports.html", context)


@role_required(Role.ADMIN)
def change(request: HttpRequest) -> HttpResponse:
    try:
        if request.method == "POST":
            messages.success(request, _change(request))
    except files.BundleError as error:
        messages.error(request, str(error))
    return redirect("imports")


def _change(request: HttpRequest) -> str:
    posted = request.POST
    if "samples" in posted:
        return samples.remove() if posted["samples"] == "remove" else samples.load()
    if "remove" in posted:
        if origin := next((each for each in services.origins() if each.name == posted["remove"]), None):
            services.remove(origin)
        return "It is removed."
    if (upload := request.FILES.get("bundle")) is None or upload.file is None:
        raise files.BundleError("Choose a bundle first.")
    name = posted.get("name", "").strip().lower()
    return services.report(*services.add(files.read(upload.file), name=name, replace="replace" in posted))


def _download(request: HttpRequest, name: str, numbers: list[int], target: str = "") -> HttpResponse:
    try:
        content = files.dump(bundle_of(numbers, target=target, name=name))
    except files.BundleError as error:
        messages.error(request, str(error))
        return redirect("imports")
    headers = {"Content-Disposition": f'attachment; filename="{name}.json.gz"'}
    return HttpResponse(content, content_type="application/gzip", headers=headers)
