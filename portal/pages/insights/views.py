from dataclasses import astuple
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render

from kernels import operators
from portal.core import csv_export
from portal.core.forms import PeriodForm, choice
from portal.overview import insights
from portal.pages.insights.scatter import scatter

_PLOTTED = 400
_PAGE_SIZE = 20


class ScopeForm(PeriodForm):
    operator = choice((name, name) for name in operators.names())

    field_order = ["operator"]


def page(request: HttpRequest) -> HttpResponseBase:
    form = ScopeForm(request.GET)
    if not form.is_valid():
        return render(request, "overview/insights.html", {"form": form}, status=400)
    scope = insights.Scope(**form.cleaned_data)
    if csv_export.is_requested(request):
        return _export(request, scope)
    claims, savings = insights.claimed_against_measured(scope), insights.gpu_time_saved(scope)
    by_rung, by_cause = insights.tallies(insights.rejections_by_rung_and_cause(scope))
    accuracy, estimated = insights.accuracy(scope), [each for each in savings if each.saved is not None]
    context: dict[str, Any] = {
        "form": form,
        "accuracy": accuracy,
        "within_noise": accuracy["claims"] - accuracy["too_high"] - accuracy["too_low"],
        "rejected": sum(each.count for each in by_cause),
        "scatter": scatter(list(claims[:_PLOTTED])),
        "page": Paginator(claims, _PAGE_SIZE).get_page(request.GET.get("page")),
        "by_rung": by_rung,
        "by_cause": by_cause,
        "most": max((each.count for each in (*by_rung, *by_cause)), default=0),
        "savings": savings,
        "saved": sum(each.saved or 0 for each in estimated),
        "estimated": sum(each.rejections for each in estimated),
    }
    return render(request, "overview/insights.html", context)


def _export(request: HttpRequest, scope: insights.Scope) -> HttpResponseBase:
    if request.GET.get("table") == "rejections":
        counts = insights.rejections_by_rung_and_cause(scope)
        return csv_export.response(
            "rejection-counts", ["rung", "cause", "count"], [(*key, n) for key, n in counts.items()]
        )
    if request.GET.get("table") == "savings":
        columns = [
            "target",
            "early_rejections",
            "gpu_seconds_used",
            "whole_climbs",
            "mean_climb_seconds",
            "gpu_seconds_saved",
        ]
        savings = insights.gpu_time_saved(scope)
        return csv_export.response("gpu-time-saved", columns, [(*astuple(each), each.saved) for each in savings])
    of_revision = ["review_id", "number", "title", "review__operator", "target_name", "verdict"]
    figures = ["claimed", "measured", "low", "high", "was_served"]
    rows = insights.claimed_against_measured(scope).values_list(
        *(f"revision__{each}" for each in of_revision), *figures, "revision__baseline"
    )
    columns = ["review", "revision", "title", "operator", "target", "verdict", *figures, "baseline"]
    return csv_export.response("claimed-against-measured", columns, rows.iterator())
