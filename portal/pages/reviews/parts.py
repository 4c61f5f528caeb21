"""Sums up in a few words each part of a review's page that is a click away."""

from django.template.defaultfilters import pluralize

from portal.attachments.models import Attachment
from portal.jobs.queries import Progress
from portal.reviews.models import Review, Revision
from runner.results.evidence import Status


def gists_of_review(review: Review) -> dict[str, str]:
    comments = review.comments.undeleted()
    unresolved = review.comments.filter(needs_resolving=True, resolved_by=None).count()
    return {
        "discussion": _count(comments.count(), "comment") + f", {_count(unresolved, 'open thread')}" * bool(unresolved),
        "about": _count(review.reviewers.count(), "reviewer") + ", a pull request" * bool(review.pull_request),
        "timeline": _count(review.events.count(), "event"),
    }


def gists_of_revision(revision: Revision, progress: Progress) -> dict[str, str]:
    passed = sum(record.status is Status.PASS for record in progress.rungs.values())
    failed, rejection = progress.comparison.stopped_at, getattr(revision, "rejection", None)
    checklists = revision.checklists.exclude(answers={}).select_related("reviewer", "template").order_by("pk")
    timings = {
        "Claimed and measured": progress.comparison.measured_ceiling or progress.comparison.gain,
        "each workload": progress.comparison.gain,
        "the author's own figures": Attachment.objects.filter(revision=revision).exists(),
    }
    return gists_of_review(revision.review) | {
        "rejection": rejection.get_cause_display() + ", a draft" * rejection.is_draft if rejection else "",
        "ladder": f"{passed} of {len(progress.ladder)} passed" + f", {failed} failed" * bool(failed),
        "timings": ", ".join(name for name, is_there in timings.items() if is_there) or "nothing served",
        "runs": _count(len(progress.attempts), "attempt"),
        "source": _count(len(revision.submission.files), "file"),
        "checklist": "; ".join(f"{each.reviewer}: {each.status}" for each in checklists) or "Not begun",
    }


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{pluralize(number)}"
