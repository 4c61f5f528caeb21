"""The pages that give a review as Markdown and as a badge, and the files that the Markdown links to."""

from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache

from portal.jobs.queries import progress_of
from portal.pages.reviews.review import find
from portal.people import reading
from portal.reviews.models import Review
from portal.sharing import badges
from portal.sharing.export import as_markdown, badge_markdown
from portal.sharing.reproduce import diff_of
from portal.sharing.status import status_of
from portal.sharing.wheel import candidate_response
from runner.export.wheel import NoPackage

_COLOURS = {
    "accepted": "#166a34",
    "eligible": "#166a34",
    **dict.fromkeys(("rejected", "reverted", "failed"), "#b02424"),
}
_NEUTRAL = "#56626c"
_CHARACTER_WIDTH = 6.4


def share(request: HttpRequest, pk: int) -> HttpResponse:
    review = get_object_or_404(Review, pk=pk)
    context = {"review": review, "markdown": as_markdown(review, request), "badge": badge_markdown(review, request)}
    return render(request, "sharing/share.html", context)


def export(request: HttpRequest, pk: int) -> HttpResponse:
    return HttpResponse(as_markdown(get_object_or_404(Review, pk=pk), request), "text/markdown; charset=utf-8")


def patch_diff(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    if not (diff := diff_of(find(pk, number))):
        raise Http404("This revision is no patch.")
    return HttpResponse(diff, "text/plain; charset=utf-8")


def wheel(request: HttpRequest, pk: int, number: int, stem: str) -> HttpResponse:
    """Serve the candidate's wheel under any name, as a head's is."""
    revision = find(pk, number)
    try:
        return candidate_response(revision, progress_of(revision))
    except NoPackage as error:
        raise Http404(str(error)) from None


@login_not_required
@never_cache
def badge(request: HttpRequest, pk: int) -> HttpResponse:
    """Draw the badge for whoever may read or has its key. Others do not learn whether the review exists."""
    review = Review.objects.filter(pk=pk).first()
    if not (review and badges.opens(request.GET.get("key", ""), review)) and not reading.may_read(request):
        return reading.turn_away(request)
    if review is None:
        raise Http404
    revision = review.revisions.order_by("number").last()
    progress = progress_of(revision) if revision else None
    status, baseline = status_of(review, progress), progress.baseline if progress else None
    text = f"imported: {status}" if review.is_imported else str(status)
    context = {
        "status": text,
        "baseline": baseline,
        "colour": _COLOURS.get(status.state, _NEUTRAL),
        "length": round(len(text) * _CHARACTER_WIDTH),
    }
    return render(request, "sharing/badge.svg", context, "image/svg+xml; charset=utf-8")
