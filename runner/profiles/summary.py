"""Builds the step breakdown of a profile that has only each kernel's total, and no timeline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from runner.profiles import limits, naming
from runner.profiles.limits import ProfileError
from runner.results.breakdown import KernelTime, OperatorShare, Phase, StepBreakdown
from runner.results.ceiling import Interval
from runner.results.evidence import Bound

_LEAST_OF_PEAK = 1e-9


@dataclass(frozen=True)
class Total:
    calls: int = 0
    us: float = 0
    rated_us: float = 0
    """The part of `us` for which the profile says how near the peak it ran."""
    memory_floor_us: float = 0
    compute_floor_us: float = 0
    floor_us: float = 0

    def __add__(self, more: "Total") -> "Total":
        return Total(*(a + b for a, b in zip(vars(self).values(), vars(more).values(), strict=True)))

    @property
    def distance(self) -> float | None:
        return self.rated_us / self.floor_us if self.floor_us > self.rated_us * _LEAST_OF_PEAK else None

    @property
    def bound(self) -> Bound | None:
        if not self.distance:
            return None
        return "memory" if self.memory_floor_us >= self.compute_floor_us else "compute"


def add(totals: dict[str, Total], name: str, more: Total) -> None:
    totals[name] = totals.get(name, Total()) + more
    if len(totals) > limits.MAX_NAMES:
        raise limits.too_many("different kernel names", limits.MAX_NAMES)


def breakdown(source: Literal["nsys", "ncu"], totals: dict[str, Total], notes: Sequence[str]) -> StepBreakdown:
    kernel_us = sum(total.us for total in totals.values())
    if not kernel_us:
        raise ProfileError("The table has no kernel that took any time.")
    kernels = [
        KernelTime(
            name=name,
            operator=naming.of_kernel(name),
            calls=total.calls,
            total_us=round(total.us, 3),
            distance=total.distance,
            bound=total.bound,
        )
        for name, total in totals.items()
    ]
    by_operator: defaultdict[str, Total] = defaultdict(Total)
    for kernel, total in zip(kernels, totals.values(), strict=True):
        if kernel.operator:
            by_operator[kernel.operator] += total
    operators = [_share(operator, total, kernel_us) for operator, total in by_operator.items()]
    return StepBreakdown(
        source=source,
        kernel_us=round(kernel_us, 3),
        phases=[Phase(name="all", seconds={"kernels": kernel_us / 1e6})],
        operators=sorted(operators, key=lambda operator: -operator.ceiling),
        kernels=sorted(kernels, key=lambda kernel: -kernel.total_us),
        notes=[
            "This profile has no timeline, so gaps, host work and overlap between streams are unknown, and prefill "
            "cannot be told from decode. Shares are of summed kernel time, not of the step.",
            *notes,
        ],
    )


def _share(operator: str, total: Total, kernel_us: float) -> OperatorShare:
    share = min(total.us / kernel_us, 1)
    return OperatorShare(
        operator=operator,
        share=Interval(share, share, share),
        method="profile",
        calls=total.calls,
        distance=total.distance,
        bound=total.bound,
    )
