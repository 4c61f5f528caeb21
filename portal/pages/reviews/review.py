"""A review's page, the parts of it that change while a job runs, and its downloads."""

import shlex
from dataclasses import dataclass
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from portal import workflow
from portal.jobs.models import Evidence
from portal.jobs.queries import Progress, progress_of
from portal.jobs.rechecks import rechecks_of
from portal.pages.reviews import context, next_step, parts
from portal.pages.reviews.chart import chart
from portal.pages.reviews.serving import serving
from portal.reviews import diff, matching
from portal.reviews.heads import number_of
from portal.reviews.models import Event, Move, Review, Revision
from portal.reviews.permissions import may_manage
from portal.reviews.threads import threads_of
from portal.search import similar
from runner.ladder.rungs import TIMED_RUNGS
from runner.results import evidence
from runner.results.ceiling import CONFIDENCE


@dataclass(frozen=True)
class RungRow:
    """One row of the ladder."""

    rung: str
    record: evidence.Evidence | None
    is_running: bool
    command: str
    head_url: str
    """The URL of the head file that `command` names, if it needs one."""
    is_stale: bool


def find(pk: int, number: int) -> Revision:
    return get_object_or_404(get_object_or_404(Review, pk=pk).revisions, number=number)


def review(request: HttpRequest, pk: int, number: int | None = None) -> HttpResponse:
    if number is not None:
        return page(request, find(pk, number))
    found = get_object_or_404(Review, pk=pk)
    if latest := found.revisions.order_by("number").last():
        return page(request, latest)
    shown = {
        "claim": found.claim(),
        "threads": threads_of(found, request.user),
        "next_step": next_step.for_draft(next_step.Reader(request.user, found)),
        "gists": parts.gists_of_review(found),
        "similar": similar.to_review(found),
    }
    return render(request, "reviews/draft.html", context.about(request, found) | context.timeline(found) | shown)


def page(request: HttpRequest, revision: Revision, error: str = "", status: int = 200) -> HttpResponse:
    """Render a revision. With `error`, the page shows the checklist as it was posted, and why it was refused."""
    threads = threads_of(revision.review, request.user)
    files = diff.listing(context.side_of(revision), threads, context.chosen_file(request))
    in_source = {thread.first.pk for file in files for thread in file.threads}
    shown = {
        "error": error,
        "files": files,
        "max_lines": matching.MAX_LINES,
        "similar": similar.to_revision(revision),
        "threads": [thread for thread in threads if thread.first.pk not in in_source],
        "revisions": list(revision.review.revisions.order_by("number").only("review_id", "number", "created_at")),
    }
    shown |= context.about(request, revision.review) | _live_context(request, revision)
    return render(request, "reviews/review.html", shown, status=status)


def live(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    return render(request, "reviews/live.html", _live_context(request, find(pk, number)))


def source(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    revision = find(pk, number)
    return HttpResponse(
        revision.submission.content.to_zip(str(revision)),
        content_type="application/zip",
        headers={"Content-Disposition": f'attachment; filename="{revision}.zip"'},
    )


def built_file(request: HttpRequest, pk: int, number: int, name: str) -> HttpResponse:
    build = progress_of(find(pk, number)).rungs.get("build")
    if build is None or name not in build.files:
        raise Http404
    return HttpResponse(build.files[name], content_type="text/plain; charset=utf-8")


def raw_evidence(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    revision = find(pk, number)
    progress = progress_of(revision)
    rows = Evidence.objects.filter(attempt__job__revision=revision).order_by("pk")
    return JsonResponse(
        {
            "verdict": progress.verdict,
            "unchecked": progress.unchecked,
            "activity": progress.activity,
            "evidence": [{"attempt": row.attempt_id, **row.data} for row in rows],
        }
    )


def _live_context(request: HttpRequest, revision: Revision) -> dict[str, Any]:
    progress = progress_of(revision)
    required = progress.required_gain
    is_current = revision.is_current
    moves = {move.is_revert: move for move in revision.moves.select_related("by")}
    manages = may_manage(revision.review, request.user)
    acceptance, rechecks = moves.get(False), rechecks_of(revision)
    deciding = context.decision_context(request, revision, progress)
    reader, withdrawal = next_step.Reader(request.user, revision.review), _withdrawal(revision.review)
    return {
        "next_step": next_step.for_revision(reader, revision, progress, deciding["blockers"], moves),
        "gists": parts.gists_of_revision(revision, progress),
        "withdrawal": withdrawal,
        "reason": _reason(revision, moves.get(True), withdrawal),
        "revision": revision,
        "review": revision.review,
        "claim": revision.manifest.claim,
        "progress": progress,
        "comparison": progress.comparison,
        "steps": _rung_rows(revision, progress),
        "required_gain": required,
        "confidence": f"{CONFIDENCE:.0%}",
        "chart": chart(progress.comparison, required),
        "serving": serving(progress.rungs.get("serving"), revision.manifest, revision.served_target),
        "is_current": is_current,
        "acceptance": acceptance,
        "checked": rechecks.range if acceptance else progress.checked,
        "failed_recheck": rechecks.failure and _rung_row(revision, rechecks.failure.rung, rechecks.failure),
        "revert": moves.get(True),
        "can_measure_again": is_current and manages and workflow.can_measure_again(progress),
        "may_narrow": revision.review.may_be_revised_by(request.user),
        "can_cancel": manages and progress.pending,
        **context.timeline(revision.review),
        **deciding,
    }


def _withdrawal(review: Review) -> Event | None:
    return review.events.filter(kind=Event.Kind.WITHDRAWN).last() if review.state == Review.State.WITHDRAWN else None


def _reason(revision: Revision, revert: Move | None, withdrawal: Event | None) -> str:
    """Return what a person wrote about where the revision stands now, if anyone did."""
    rejection = getattr(revision, "rejection", None)
    if revert or withdrawal:
        return revert.reason if revert else withdrawal.data.get("reason", "") if withdrawal else ""
    if rejection and rejection.stands and not rejection.is_draft:
        return str(rejection.conclusion)
    return revision.decision.conclusion if revision.decision else ""


def _rung_rows(revision: Revision, progress: Progress) -> list[RungRow]:
    running, stale = progress.running_rung, TIMED_RUNGS if progress.is_stale else ()
    return [
        _rung_row(revision, rung, progress.rungs.get(rung), is_running=rung == running, is_stale=rung in stale)
        for rung in progress.ladder
    ]


def _rung_row(
    revision: Revision, rung: str, record: evidence.Evidence | None, *, is_running: bool = False, is_stale: bool = False
) -> RungRow:
    command = shlex.join(["headroom", *record.reproduce(str(revision))]) if record else ""
    return RungRow(rung, record, is_running, command, _head_url(revision, record) if record else "", is_stale)


def _head_url(revision: Revision, record: evidence.Evidence) -> str:
    return reverse("head-json", args=[revision.target_name, number_of(record.head)]) if record.needs_its_head else ""
