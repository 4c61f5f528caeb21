"""Sums up where a review stands, for its badge and its Markdown."""

from dataclasses import dataclass

from portal.jobs.queries import Progress
from portal.reviews.models import Review
from runner.results.verdict import Verdict


@dataclass(frozen=True)
class ReviewStatus:
    state: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.state} {self.detail}".rstrip()


def status_of(review: Review, progress: Progress | None) -> ReviewStatus:
    """Return the review's status in a few words, in which a head's name stands for its GPU and workload.

    `progress` is that of the latest revision, if there is one.
    """
    if progress is None:
        return ReviewStatus(review.state)
    gain = _gain(progress)
    if review.standing == Review.State.ACCEPTED:
        return ReviewStatus("failed", "a recheck") if review.latest().checks.failure else ReviewStatus("accepted", gain)
    if review.is_closed:
        return ReviewStatus(review.standing)
    if review.latest().moves.filter(is_revert=True).exists():
        return ReviewStatus(Review.REVERTED, "and reopened")
    if progress.is_stale:
        return ReviewStatus("stale")
    if progress.verdict is Verdict.REJECTED:
        return ReviewStatus("rejected", f"at {progress.comparison.stopped_at}")
    if progress.pending:
        return ReviewStatus(progress.activity[0].lower() + progress.activity[1:])
    if progress.verdict is Verdict.ELIGIBLE and progress.has_weaker_checks and not review.is_imported:
        return ReviewStatus("must be run again", "(eligible by weaker checks)")
    if progress.unchecked:
        return ReviewStatus("nothing checked")
    return ReviewStatus(progress.verdict, gain if progress.verdict is Verdict.ELIGIBLE else "")


def _gain(progress: Progress) -> str:
    if (gain := progress.comparison.gain) is None:
        return ""
    figure = "within noise of" if gain.is_within_noise else f"{gain.value:.3f}× over"
    return f"{figure} {progress.baseline.head} in {progress.baseline.engine}"
