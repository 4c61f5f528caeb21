"""Finds the fastest correct kernel of each operator on each target and engine, from the microbenchmark's evidence."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from math import inf
from statistics import median

from django.db.models import Count, Exists, F, FloatField, OuterRef, Q, QuerySet, Subquery, Value, Window
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce, NullIf, RowNumber

from kernels import operators
from kernels.spec import Spec
from kernels.targets import Target
from portal.jobs.models import Evidence
from portal.operators import roofline
from portal.operators.roofline import Call, Plot
from portal.rejections.models import Cause
from portal.reviews.heads import Head
from portal.reviews.models import Revision
from runner.ladder.rungs import LADDER
from runner.results import evidence
from runner.results.baseline import Baseline, baseline_of
from runner.results.evidence import Status
from runner.results.ladder import FIRST_LADDER

_WRONG = (Cause.WRONG, Cause.NONDETERMINISTIC, Cause.IN_THE_MODEL, Cause.NOT_A_KERNEL)
_REVISION = "attempt__job__revision"
_PLACE = (f"{_REVISION}__review__operator", f"{_REVISION}__target_name")
_ENGINE = ("data__engine__name", "data__engine__version", "data__engine__missing")
"""Times in one engine are never ranked against those in another."""
_SHORTLIST = 8
"""The database ranks runs by their first sample. This many are then ranked by their median."""


@dataclass(frozen=True)
class Best:
    revision: Revision
    target: Target
    record: evidence.Evidence

    @property
    def spec(self) -> Spec:
        return operators.spec(self.revision.review.operator)

    @cached_property
    def baseline(self) -> Baseline:
        return baseline_of({self.record.rung: self.record}, Head(self.target).as_measured.target, self.record.head)

    @cached_property
    def calls(self) -> list[Call]:
        return roofline.calls(self.record, self.spec, self.target)

    @cached_property
    def plot(self) -> Plot | None:
        return roofline.plot(self.calls, roofline.roofline_for(self.record, self.spec))

    @property
    def exceeds_roofline(self) -> bool:
        return any(call.beating for call in self.calls)


def kernels(specs: list[Spec], targets: list[Target]) -> list[Best]:
    """Return the best kernels.

    The best leaves the fewest calls to the head, and then takes the least time in a block.
    """
    by_name = {target.name: target for target in targets if not target.takes_patches}  # Patches have no such timing.
    runs = _of_right_kernels().filter(
        **{f"{_PLACE[0]}__in": [spec.name for spec in specs], f"{_PLACE[1]}__in": list(by_name)}
    )
    # Older evidence, which was timed in another way, does not count the calls left. It comes last.
    order = [F("left").asc(nulls_last=True), _number("data__operator_seconds__other__0").asc(), F("pk").asc()]
    engine = {f"engine_{number}": KT(path) for number, path in enumerate(_ENGINE)}
    ranked = runs.annotate(
        **engine, left=_number("data__calls_left"), rank=Window(RowNumber(), [*_PLACE, *engine], order)
    )
    shortlists = defaultdict(list)
    for pk, left, seconds, *place in ranked.filter(rank__lte=_SHORTLIST).values_list(
        "pk", "left", "data__operator_seconds__other", *_PLACE, *engine
    ):
        shortlists[tuple(place)].append((inf if left is None else left, median(seconds), pk))
    winners = Evidence.objects.filter(pk__in=[min(each)[-1] for each in shortlists.values()])
    found = [
        Best(revision, by_name[revision.target_name], row.record)
        for row in winners.select_related(f"{_REVISION}__review").order_by("pk")
        if (revision := row.attempt.job.revision) and not revision.has_own_base
    ]
    found = [best for best in found if best.spec.has_seat(best.target)]  # Any other is an author's own, of that name.
    return sorted(found, key=lambda best: (targets.index(best.target), best.spec.name, not best.record.engine))


def _of_right_kernels() -> QuerySet[Evidence]:
    """Select the timings of kernels that passed every correctness rung on that hardware, and were never found wrong."""
    its_own = Evidence.objects.filter(attempt__job__revision=OuterRef(_REVISION))
    passes = its_own.filter(
        rung__in=LADDER.checks,
        data__status=Status.PASS.value,
        attempt__job__hardware=OuterRef("attempt__job__hardware"),
    )
    passed = passes.values(_REVISION).annotate(rungs=Count("rung", distinct=True)).values("rungs")
    # As in the verdict: a failure that has no timings and counts no calls is not about speed.
    faults = its_own.alias(left=_number("data__calls_left")).filter(
        data__status=Status.FAIL.value,
        data__operator_seconds__head__isnull=True,
        data__workloads__0__isnull=True,
        left=None,
    )
    disowned = Revision.objects.filter(
        Q(rejection__stands=True, rejection__cause__in=_WRONG) | Q(moves__is_revert=True), pk=OuterRef(_REVISION)
    )
    timed = Evidence.objects.filter(
        Q(data__status=Status.PASS.value) | Q(data__status=Status.FAIL.value),
        rung="microbenchmark",
        data__operator_seconds__other__0__isnull=False,
    )
    required = Coalesce(_number("data__ladder__check_count"), float(FIRST_LADDER.check_count))
    return timed.alias(passed=Subquery(passed)).filter(~Exists(faults), ~Exists(disowned), passed__gte=required)


def _number(path: str) -> Cast:
    """Read a JSON value as a number. SQLite gives JSON's null as that word, so it is turned into NULL first."""
    return Cast(NullIf(KT(path), Value("null")), FloatField())
