"""The home page with the latest reviews, and with any query the list of all of them, as a page or as CSV."""

from django.core.paginator import Paginator
from django.db.models import Case, OuterRef, Subquery, Value, When
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render

from kernels import operators
from portal.core import csv_export
from portal.jobs.models import Job
from portal.pages.listing import by_last_upload, latest_revisions
from portal.reviews.models import Review, ReviewQuerySet, Revision

_PAGE_SIZE = 30
_ON_THE_HOME_PAGE = 8
_STANDINGS = (*Review.State.values, Review.REVERTED)


def reviews(request: HttpRequest) -> HttpResponseBase:
    state = request.GET.get("state") if request.GET.get("state") in _STANDINGS else ""
    found = Review.objects.standing(state) if state else Review.objects.all()
    if operator := request.GET.get("operator", "").replace("\0", "").strip().replace(" ", "+"):
        found = found.filter(operator__in=operators.including(operator))
    if csv_export.is_requested(request):
        return _export(found)
    size = _PAGE_SIZE if request.GET else _ON_THE_HOME_PAGE
    page = Paginator(found.order_by("pk"), size).get_page(request.GET.get("page"))
    end = page.number * size
    page.object_list = by_last_upload(found, page.paginator.count, end).prefetch_related("author")[end - size : end]
    latest = {revision.review_id: revision for revision in latest_revisions().filter(review__in=list(page))}
    context = {
        "page": page,
        "rows": [(review, latest.get(review.pk)) for review in page],
        "state": state,
        "operator": operator,
        "operators": list(dict.fromkeys(filter(None, [*operators.names(), operator]))),
        "states": [(each, each.capitalize()) for each in _STANDINGS],
        "is_changing": Job.objects.filter(state__in=Job.PENDING, revision__isnull=False).exists(),
    }
    return render(request, "reviews/list.html" if request.GET else "overview/home.html", context)


def _export(reviews: ReviewQuerySet) -> HttpResponseBase:
    own = ["id", "title", "operator", "author__username", "shown_state", "created_at"]
    latest = ["number", "target_name", "verdict", "failed_rung", "gain", "unchecked", "baseline"]
    latest += ["gain_low", "gain_high", "headline"]
    shown_state = Case(When(is_reverted=True, then=Value(Review.REVERTED)), default="state")
    reviews = reviews.with_standing().annotate(shown_state=shown_state)
    revision = Revision.objects.filter(review=OuterRef("pk")).order_by("-number")
    rows = reviews.order_by("-pk").values_list(*own, *(Subquery(revision.values(name)[:1]) for name in latest))
    columns = [
        "review",
        "title",
        "operator",
        "author",
        "state",
        "created",
        "revision",
        "target",
        *latest[2:-1],
        "failure",
    ]
    return csv_export.response("reviews", columns, rows.iterator())
