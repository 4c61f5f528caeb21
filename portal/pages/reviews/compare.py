"""The page that shows a revision beside another, or beside the head's kernel."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from portal.jobs.queries import progress_of
from portal.pages.reviews.context import chosen_file, commenting, side_of
from portal.reviews import diff, matching
from portal.reviews.head_code import head_code
from portal.reviews.models import Review
from portal.reviews.threads import threads_of

_FORMER_DECODER = "the plain PyTorch of Headroom's former decoder. The portal has no source for it"


def compare(request: HttpRequest, pk: int) -> HttpResponse:
    """Compare revision `new`, by default the latest, with `old`, which is another revision's number or "head"."""
    review = get_object_or_404(Review, pk=pk)
    revisions = {str(each.number): each for each in review.revisions.order_by("number")}
    new = revisions.get(request.GET.get("new", str(len(revisions))))
    if new is None:
        raise Http404
    chosen = request.GET.get("old", str(new.number - 1 or "head"))
    if chosen != "head" and chosen not in revisions:
        raise Http404
    progress = progress_of(new)
    context = {"review": review, "revision": new, "revisions": revisions.values(), "max_lines": matching.MAX_LINES}
    if old := revisions.get(chosen):
        before, theirs = side_of(old), progress_of(old)
        ladder = max(theirs.ladder, progress.ladder, key=len)
        rungs = {rung: [theirs.rungs.get(rung), progress.rungs.get(rung)] for rung in ladder}
        context |= {"old": old, "sides": [(old, theirs), (new, progress)], "rungs": rungs}
        context["are_comparable"] = theirs.timed_on.name == progress.timed_on.name and (
            not (old.engine and new.engine) or old.engine == new.engine
        )
    else:
        code = head_code(progress.head, new.manifest)
        before = diff.Side(f"h{progress.head.number}", code.files, code.entry)
        is_former = progress.baseline.is_former_decoder and not code.files
        context |= {"head": progress.head, "origin": _FORMER_DECODER if is_former else code.origin}
    context["files"] = diff.diff(before, side_of(new), threads_of(review, request.user), chosen_file(request))
    return render(request, "reviews/compare.html", context | commenting(request, review))
