"""Shows the pages of operators, hardware and models, and the reading list."""

from dataclasses import asdict
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from kernels import operators
from kernels.spec import Shape, Spec
from kernels.targets import Target
from knowledge import catalog
from portal.calculators.roofline import query_for
from portal.operators import best, listing, reference, shares
from portal.operators.examples import starting_points
from portal.operators.focus import Focus
from portal.operators.reading import reading_list
from portal.pages.listing import latest_revisions
from portal.pages.operators import not_built_in
from portal.pages.operators.forms import FocusForm
from portal.reviews.heads import current_heads, imported_heads
from portal.reviews.models import Review
from portal.targets.names import is_imported
from portal.targets.queries import all_targets

_SHOWN = 4


def index(request: HttpRequest) -> HttpResponse:
    context = {
        "entries": listing.entries(),
        "hardware": catalog.HARDWARE,
        "models": catalog.MODELS,
    }
    return render(request, "operators/index.html", context)


def operator(request: HttpRequest, name: str) -> HttpResponse:
    if name in operators.fusions():
        return redirect("operator", operators.fusions()[name][0])
    if name not in operators.names():
        return not_built_in.page(request, name)
    context = {"spec": operators.spec(name), "examples": starting_points(name), "reference": reference.source(name)}
    return render(request, "operators/operator.html", _hub(Focus(operator=name)) | context)


def hardware(request: HttpRequest, key: str) -> HttpResponse:
    if key not in catalog.HARDWARE:
        raise Http404
    return render(request, "operators/family.html", _hub(Focus(hardware=key)) | {"title": catalog.HARDWARE[key]})


def model(request: HttpRequest, key: str) -> HttpResponse:
    if key not in catalog.MODELS:
        raise Http404
    return render(request, "operators/family.html", _hub(Focus(model=key)) | {"title": catalog.MODELS[key]})


def reading(request: HttpRequest) -> HttpResponse:
    form = FocusForm(request.GET)
    if not form.is_valid():
        return render(request, "operators/reading.html", {"form": form}, status=400)
    focus = Focus(**form.cleaned_data)
    targets = list(filter(focus.includes, all_targets().values()))
    context = {"focus": focus, "targets": targets, "readings": reading_list(focus), "lessons": focus.lessons(targets)}
    return render(request, "operators/reading.html", context | {"form": form})


def _hub(focus: Focus) -> dict[str, Any]:
    heads = [head for head in (*current_heads(), *imported_heads()) if focus.includes(head.target)]
    targets = [head.target for head in heads]
    revisions = latest_revisions().filter(
        review__state=Review.State.OPEN, target_name__in=[each.name for each in targets]
    )
    if focus.operator:
        revisions = revisions.filter(review__operator__in=operators.including(focus.operator))
    rejections = focus.standing_rejections(targets)
    surveyed = shares.on([head for head in heads if not head.target.takes_patches], focus.operator)
    return {
        "focus": focus,
        "form": FocusForm(initial=asdict(focus)),
        "lessons": focus.lessons(targets),
        "readings": reading_list(focus),
        "articles": list(filter(focus.is_named_by, catalog.articles().values())),
        "served": [(target, _shapes(focus.specs, target)) for target in targets if not is_imported(target.name)],
        "shares": [share for share in surveyed if share.row.operator in operators.names()],
        "best": best.kernels(focus.names, targets),
        "revisions": revisions[:_SHOWN],
        "open_count": revisions.count(),
        "rejections": rejections.filter(is_shipped=False, pinned_by=None)[:_SHOWN],
        "rejection_count": rejections.filter(is_shipped=False).count(),
        "field_rejections": rejections.filter(is_shipped=True),
    }


def _shapes(specs: list[Spec], target: Target) -> list[tuple[Spec, Shape, tuple[int, int], dict[str, object]]]:
    """List the calls that the target serves, each with its bytes and FLOPs, and its inputs for the calculator."""
    return [
        (spec, shape, spec.work_on(target, shape.dims), query_for(spec, target, shape.dims))
        for spec in specs
        for shape in spec.served(target)
    ]
