"""The search page, the list of rejections, and "tried before" while a claim is typed."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_POST

from kernels.submission import MAX_BYTES
from portal.core import csv_export, links
from portal.pages.reviews.forms import MOST_PANES
from portal.pages.search.forms import SearchForm
from portal.rejections import fingerprint
from portal.rejections.queries import lacking_a_conclusion
from portal.search import queries, similar
from portal.search.models import Document
from portal.search.queries import Hit

_PAGE_SIZE = 30
_OF_A_REJECTION = ("title", "operator", "hardware", "model", "dtype", "cause", "rung", "conclusion", "retry_when")
_LAST_COLUMNS = ("baseline", "source", "attribution", "project", "outcome", "figures")


def search(request: HttpRequest) -> HttpResponseBase:
    def row(hit: Hit) -> list[object]:
        found, passage = hit.document, "".join(part.text for part in hit.snippet)
        return [found.kind, found.title, " ".join(found.operators), found.date, passage]

    form = SearchForm(request.GET)
    del form.fields["conclusion"]
    return _results(request, form, "search", ["kind", "title", "operators", "date", "passage"], row)


def rejections(request: HttpRequest) -> HttpResponseBase:
    def row(hit: Hit) -> list[object]:
        rejection = hit.document.rejection
        assert rejection
        stated = (getattr(rejection, name) for name in _OF_A_REJECTION)
        return [*stated, rejection.is_draft, rejection.stands, hit.document.date, rejection.link]

    form = SearchForm(request.GET)
    del form.fields["kind"]
    columns = [*_OF_A_REJECTION, "is_draft", "stands", "date", "link"]
    return _results(request, form, "rejections", columns, row, kind=Document.Kind.REJECTION)


@login_required
@require_POST
def tried_before(request: HttpRequest) -> HttpResponse:
    """Show the rejections that resemble the submit form's present contents, however unfinished they are."""
    typed = request.POST
    panes = ((typed.get(f"form-{at}-name", ""), typed.get(f"form-{at}-text", "")) for at in range(MOST_PANES + 1))
    files = {name.strip(): text.replace("\r\n", "\n") for name, text in panes if text.strip()}
    code = fingerprint.of(files, [typed.get("entry", "")]) if 0 < sum(map(len, files.values())) <= MAX_BYTES else None
    found = similar.to_claim(
        typed.get("operator", ""), f"{typed.get('title', '')}. {typed.get('hypothesis', '')}", code
    )
    return render(request, "search/similar.html", {"similar": found, "is_live": True})


def _results(
    request: HttpRequest,
    form: SearchForm,
    name: str,
    columns: Sequence[str],
    row: Callable[[Hit], list[object]],
    **fixed: str,
) -> HttpResponseBase:
    context: dict[str, Any] = {"form": form, "lacking": lacking_a_conclusion()}
    if not form.is_valid():
        return render(request, f"search/{name}.html", context, status=400)
    results = queries.search(form.cleaned_data["q"], form.filters(**fixed), as_typed=form.cleaned_data["as_typed"])
    if csv_export.is_requested(request):
        last = [*_LAST_COLUMNS, *([] if "link" in columns else ["link"])]
        rows = ([*row(hit), links.absolute(hit.document.url, request), *_values(hit, last)] for hit in results)
        return csv_export.response(name, [*columns, "url", *last], rows)
    page = Paginator(cast(Sequence[Hit], results), _PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, f"search/{name}.html", context | {"results": results, "page": page})


def _values(hit: Hit, names: Sequence[str]) -> list[str]:
    rejection = hit.document.rejection
    return [getattr(rejection, name) if rejection else "" for name in names]
