"""Statistics over all reviews: the accuracy of claims, the causes of rejections, and the GPU time saved."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

from django.db.models import Avg, Count, F, Q, QuerySet, Sum

from kernels import operators
from portal.core.portable import ByCodePoint
from portal.overview.models import Figures
from portal.rejections import queries
from portal.rejections.models import Cause, Rejection
from runner.ladder.rungs import RUNGS


@dataclass(frozen=True)
class Scope:
    """A filter on the reviews that the statistics count. An empty field filters nothing."""

    operator: str = ""
    since: date | None = None
    until: date | None = None

    def _period(self, created_at: str) -> Q:
        lookups = {f"{created_at}__date__gte": self.since, f"{created_at}__date__lte": self.until}
        return Q(**{lookup: value for lookup, value in lookups.items() if value})

    @property
    def figures(self) -> QuerySet[Figures]:
        about = Q(revision__review__operator__in=operators.including(self.operator)) if self.operator else Q()
        return Figures.objects.filter(about, self._period("revision__created_at"))

    @property
    def rejections(self) -> QuerySet[Rejection]:
        return queries.about(self.operator).filter(self._period("created_at"), is_shipped=False)


EVERYTHING = Scope()


@dataclass(frozen=True)
class RejectionCount:
    key: str
    label: str
    count: int


@dataclass(frozen=True)
class Saving:
    """The GPU time that early rejections saved on one target, in GPU seconds."""

    target: str
    rejections: int
    used: float
    full_runs: int
    mean_run_seconds: float | None
    """The mean time of a run through every rung. Without such a run, no saving is estimated."""

    @property
    def saved(self) -> float | None:
        return None if self.mean_run_seconds is None else max(0, self.rejections * self.mean_run_seconds - self.used)


def claimed_against_measured(scope: Scope = EVERYTHING) -> QuerySet[Figures]:
    """Return the figures of every revision that claimed a speedup and was timed, even if rejected, newest first."""
    found = scope.figures.filter(claimed__isnull=False, measured__isnull=False)
    return found.select_related("revision__review").order_by("-pk")


def accuracy(scope: Scope = EVERYTHING) -> dict[str, int]:
    """Count the claims, and those that lie above or below their measurement's interval."""
    above, below = Q(claimed__gt=F("high")), Q(claimed__lt=F("low"))
    return claimed_against_measured(scope).aggregate(
        claims=Count("pk"), too_high=Count("pk", filter=above), too_low=Count("pk", filter=below)
    )


def rejections_by_rung_and_cause(scope: Scope = EVERYTHING) -> dict[tuple[str, str], int]:
    """Count the rejections that still stand, by rung and cause. The rung is "" where none decided."""
    rejections = scope.rejections.filter(stands=True)
    rows = (
        rejections.exclude(cause=Cause.OUT_OF_SCOPE)
        .values_list("rung", "cause")
        .annotate(Count("pk"))
        .order_by(ByCodePoint("rung"), ByCodePoint("cause"))
    )
    return {(rung, cause): count for rung, cause, count in rows}


def tallies(counts: dict[tuple[str, str], int]) -> tuple[list[RejectionCount], list[RejectionCount]]:
    """Total the counts by rung, in the ladder's order, and by cause, the commonest first."""
    rungs, causes = Counter[str](), Counter[str]()
    for (rung, cause), count in counts.items():
        rungs[rung] += count
        causes[cause] += count
    return (
        [RejectionCount(rung, rung or "no check", rungs[rung]) for rung in (*RUNGS, "") if rungs[rung]],
        [RejectionCount(cause, Cause(cause).label, count) for cause, count in causes.most_common()],
    )


def gpu_time_saved(scope: Scope = EVERYTHING) -> list[Saving]:
    """Estimate what full runs of the revisions that failed before `serving` would have cost, less what they did."""
    early = scope.figures.filter(gpu_seconds__isnull=False, revision__failed_rung__in=RUNGS[:-1])
    whole = Figures.objects.filter(climb_seconds__isnull=False).values_list("revision__target_name")
    full_runs = {target: (count, mean) for target, count, mean in whole.annotate(Count("pk"), Avg("climb_seconds"))}
    rows = early.values_list("revision__target_name").annotate(Count("pk"), Sum("gpu_seconds"))
    return [Saving(target, count, used, *full_runs.get(target, (0, None))) for target, count, used in sorted(rows)]
