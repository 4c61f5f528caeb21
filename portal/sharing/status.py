from portal.jobs.queries import Progress
from portal.reviews.models import Review
from runner.results.verdict import Verdict


def status_of(review: Review, progress: Progress | None) -> str:
    """In a few words, where a head's name stands for its card and workload.

    `progress` is that of the latest revision, if there is one.
    """
    if progress is None:
        return review.state
    gain = (
        f" {progress.comparison.gain.value:.3f}× over {progress.baseline.head} in {progress.baseline.engine}"
        if progress.comparison.gain
        else ""
    )
    if review.state == Review.State.ACCEPTED:
        return "reverted" if review.latest().moves.filter(is_revert=True).exists() else f"accepted{gain}"
    if review.is_closed:
        return review.state
    if progress.is_stale:
        return "stale"
    if progress.verdict is Verdict.REJECTED:
        return f"rejected at {progress.comparison.stopped_at}"
    if progress.pending:
        return progress.activity[0].lower() + progress.activity[1:]
    return f"eligible{gain}" if progress.verdict is Verdict.ELIGIBLE else progress.verdict
