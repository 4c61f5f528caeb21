"""Lays out the plot of claimed against measured gain.

Both axes have one logarithmic scale, so an exact claim lies on the diagonal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from portal.core.ticks import Scale
from portal.overview.models import Figures

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 386, 10, 340


@dataclass(frozen=True)
class Mark:
    figures: Figures
    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Scatter:
    marks: list[Mark]
    ticks: list[tuple[float, float, str]]
    """Each tick has its position on the x axis, its position on the y axis, and its label."""


def scatter(points: Sequence[Figures]) -> Scatter:
    values = [1, 1.05, *(value for each in points for value in (each.claimed, each.measured) if value)]
    across, up = Scale.around(values, _LEFT, _RIGHT, is_log=True), Scale.around(values, _BOTTOM, _TOP, is_log=True)

    def clipped(value: float | None) -> float:
        return min(max(value or 0, up.ticks[0]), up.ticks[-1])

    marks = [
        Mark(each, across.at(clipped(each.claimed)), *(up.at(clipped(y)) for y in (each.measured, each.low, each.high)))
        for each in points
    ]
    return Scatter(marks, [(across.at(tick), up.at(tick), f"{tick:g}×") for tick in up.ticks])
