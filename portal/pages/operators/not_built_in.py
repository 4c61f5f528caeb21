"""The page of an operator that only its authors' reviews define, whether they were made here or imported."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from portal.pages.listing import latest_revisions
from portal.rejections import lessons, queries

_SHOWN = 8


def page(request: HttpRequest, name: str) -> HttpResponse:
    if not queries.is_operator_in_use(name):
        raise Http404
    context = {
        "name": name,
        "lessons": lessons.pinned(name),
        "rejections": queries.about(name).filter(stands=True, pinned_by=None)[:_SHOWN],
        "revisions": latest_revisions().filter(review__operator=name)[:_SHOWN],
    }
    return render(request, "operators/not_built_in.html", context)
