"""Finds the fastest right kernel of each operator on each target and engine, from the microbenchmark's evidence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from statistics import median

from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Window
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce, RowNumber

from kernels import operators
from kernels.own_base import has_own_base
from kernels.spec import Spec
from kernels.targets import Target
from portal.jobs.models import Evidence
from portal.operators import roofline
from portal.operators.roofline import Call, Plot
from portal.operators.wrong import code_of, json_number, wrong_code
from portal.reviews.heads import Head, number_of
from portal.reviews.models import Move, Review, Revision
from portal.targets.names import unqualified
from runner.ladder.rungs import LADDER
from runner.results import evidence
from runner.results.baseline import Baseline, baseline_of
from runner.results.ceiling import Interval
from runner.results.evidence import Status
from runner.results.ladder import FIRST_LADDER
from runner.results.verdict import Verdict, counted_records

_RUNG = "microbenchmark"
_REVISION = "attempt__job__revision"
_PLACE = (f"{_REVISION}__review__operator", f"{_REVISION}__target_name")
_ENGINE = ("data__engine__name", "data__engine__version", "data__engine__missing")
"""Times in one engine are never ranked against those in another."""
_SHORTLIST = 8
"""The database ranks runs by their first sample. This many, and the accepted ones, are then ranked by their median."""


@dataclass(frozen=True)
class Best:
    revision: Revision
    target: Target
    record: evidence.Evidence
    """The microbenchmark that its review shows: the latest, with its repeats pooled."""
    accepted_as: int | None
    """The number of the baseline that its acceptance made."""

    @property
    def spec(self) -> Spec:
        return operators.spec(self.revision.review.operator)

    @cached_property
    def baseline(self) -> Baseline:
        return baseline_of({_RUNG: self.record}, Head(self.target).as_measured.target, self.record.head)

    @property
    def target_name(self) -> str:
        return unqualified(self.target.name)

    @property
    def baseline_number(self) -> int:
        return number_of(self.record.head)

    @cached_property
    def speedup(self) -> Interval:
        assert self.record.operator_seconds
        return self.record.operator_seconds.speedup()

    @property
    def is_rejected(self) -> bool:
        decision = self.revision.decision
        if decision:
            return decision.outcome == Review.State.REJECTED
        return self.revision.verdict == Verdict.REJECTED or self.record.status is Status.FAIL

    @cached_property
    def calls(self) -> list[Call]:
        return roofline.calls(self.record, self.spec, self.target)

    @cached_property
    def plot(self) -> Plot | None:
        return roofline.plot(self.calls)

    @property
    def exceeds_roofline(self) -> bool:
        return any(call.beating for call in self.calls)


def kernels(names: Sequence[str], targets: list[Target]) -> list[Best]:
    """Return the best kernels of these operators and fusions, with those that matter most first."""
    by_name = {target.name: target for target in targets if not target.takes_patches}  # Patches have no such timing.
    rivals = defaultdict(list)
    for each in _shortlist(names, by_name):
        found = each.record.engine
        rivals[each.spec.name, each.target.name, found and (found.name, found.version, *found.missing)].append(each)
    return sorted(map(_winner, rivals.values()), key=_interest)


def _winner(rivals: list[Best]) -> Best:
    """Choose the kernel that leaves the fewest calls to the baseline, and then takes the least time in a block.

    One that was not clearly faster than a baseline which held a rival does not displace that rival.
    """

    def order(best: Best) -> tuple[bool, float, float, int]:
        assert best.record.operator_seconds
        met_a_rival = any(each.accepted_as and each.accepted_as <= best.baseline_number for each in rivals)
        is_outdone = met_a_rival and best.speedup.low <= 1 and not best.accepted_as
        left = inf if best.record.calls_left is None else best.record.calls_left  # Older evidence did not count them.
        return is_outdone, left, median(best.record.operator_seconds.other), best.revision.pk

    return min(rivals, key=order)


def _interest(best: Best) -> tuple[object, ...]:
    revision, is_fusion = best.revision, best.spec.name in operators.fusions()
    behind = revision.is_imported, not best.target.hardware.is_gpu, best.is_rejected, is_fusion
    return *behind, -(revision.gain or 0), revision.pk


def _shortlist(names: Sequence[str], targets: dict[str, Target]) -> Iterator[Best]:
    runs = _of_right_kernels(names).filter(**{f"{_PLACE[1]}__in": list(targets)})
    left, seconds = json_number("data__calls_left"), json_number("data__operator_seconds__other__0")
    order = [left.asc(nulls_last=True), seconds.asc(), F("pk").asc()]
    ranked = runs.annotate(
        rank=Window(RowNumber(), [*_PLACE, *map(KT, _ENGINE)], order),
        accepted_as=Subquery(Move.objects.filter(revision=OuterRef(_REVISION)).values("number")[:1]),
    )
    listed = dict(ranked.filter(Q(rank__lte=_SHORTLIST) | Q(accepted_as__gt=0)).values_list(_REVISION, "accepted_as"))
    records = defaultdict(list)
    rows = Evidence.objects.filter(rung=_RUNG, **{f"{_REVISION}__in": listed}).annotate(of=F(_REVISION))
    for row in rows.order_by("pk"):
        records[row.of].append(row.record)
    related = ("review", "submission", "decision", "rejection", "figures")
    for revision in Revision.objects.filter(pk__in=listed).select_related(*related):
        target, own = targets[revision.target_name], records[revision.pk]
        record = counted_records(own, Head(target).as_measured.target, own[-1].head)[_RUNG]
        is_built_in = operators.spec(revision.review.operator).has_seat(target)  # Else an author's own, of that name.
        is_comparable = not (has_own_base(revision.manifest, target) or revision.manifest.is_change)
        if record.operator_seconds and is_built_in and is_comparable:
            yield Best(revision, target, record, listed[revision.pk])


def _of_right_kernels(names: Sequence[str]) -> QuerySet[Evidence]:
    """Select the timings of kernels that passed every untimed check on that hardware, and were never found wrong."""
    passes = Evidence.objects.filter(
        attempt__job__revision=OuterRef(_REVISION),
        rung__in=LADDER.checks,
        data__status=Status.PASS.value,
        attempt__job__hardware=OuterRef("attempt__job__hardware"),
    )
    passed = passes.values(_REVISION).annotate(rungs=Count("rung", distinct=True)).values("rungs")
    timed = Evidence.objects.filter(
        Q(data__status=Status.PASS.value) | Q(data__status=Status.FAIL.value),
        rung=_RUNG,
        data__operator_seconds__other__0__isnull=False,
        **{f"{_PLACE[0]}__in": names},
    )
    required = Coalesce(json_number("data__ladder__check_count"), float(FIRST_LADDER.check_count))
    right = timed.alias(passed=Subquery(passed), code=code_of(f"{_REVISION}__")).filter(passed__gte=required)
    reverted = Move.objects.filter(is_revert=True).values("revision")
    return right.exclude(code__in=wrong_code(names)).exclude(**{f"{_REVISION}__in": reverted})
