"""The pages of the calculators."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_safe

from portal.calculators.roofline import presets
from portal.calculators.shapes import shapes
from portal.pages.calculators import plots
from portal.pages.calculators.forms import Calculator, CeilingForm, FusionForm, RooflineForm
from portal.pages.calculators.model_forms import ConfigForm, ModelForm
from portal.pages.calculators.plot import Plot
from portal.targets.queries import all_targets


@require_safe
def ceiling(request: HttpRequest) -> HttpResponse:
    return _page(request, "ceiling", CeilingForm(request.GET), plots.ceiling_plots)


@require_safe
def roofline(request: HttpRequest) -> HttpResponse:
    given = request.GET.dict()
    if (before := given.get("shape_of")) and before != given.get("operator"):
        # Sizes that were typed go along to another operator. Those left at their defaults give way to its own.
        usual = RooflineForm({"operator": before})
        given = {name: value for name, value in given.items() if name not in usual.shape or value != usual.data[name]}
    form = RooflineForm(given)
    return _page(
        request, "roofline", form, plots.roofline_plots, presets=list(presets(form.spec, all_targets().values()))
    )


@require_safe
def fusion(request: HttpRequest) -> HttpResponse:
    return _page(request, "fusion", FusionForm(request.GET), plots.fusion_plots)


@csrf_exempt  # It changes nothing.
@require_http_methods(["GET", "HEAD", "POST"])
def model(request: HttpRequest) -> HttpResponse:
    """Show the model calculator. A posted config is not kept: its dimensions go into the URL."""
    given, config = request.GET.dict() | request.POST.dict(), ConfigForm()
    form = ModelForm(given)
    if request.method == "POST":
        config = ConfigForm(request.POST, request.FILES)
        if not (config.has_changed() or "read" in request.POST):
            return redirect(f"{request.path}?{form.query}")
        if config.is_valid():
            return redirect(f"{request.path}?{ModelForm(given | config.cleaned_data).query}")
    parts = form.is_valid() and shapes(form.answer)
    return _page(request, "model", form, plots.model_plots, config=config, parts=parts)


def _page(
    request: HttpRequest, name: str, form: Calculator, draw: Callable[[Any], list[Plot]], **context: object
) -> HttpResponse:
    # After a refused config, the last model's figures would pass for its own.
    if request.method != "POST" and form.is_valid():
        link = request.build_absolute_uri(f"{request.path}?{form.query}")
        context |= {"answer": form.answer, "plots": draw(form.answer), "link": link}
    return render(request, f"calculators/{name}.html", {"form": form, **context})
