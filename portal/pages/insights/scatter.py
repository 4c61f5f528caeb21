"""Where the marks of "claimed against measured" go. Both axes have one logarithmic scale, so truth is the diagonal."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

from portal.overview.models import Figures

_START, _LENGTH, _BOTTOM = 56, 330, 340
_TICKS = (0.01, 0.1, 0.25, 0.5, 0.8, 0.9, 0.95, 1.02, 1.05, 1.1, 1.2, 1.3, 1.5, 2, 3, 5, 10, 20, 100)
_TICK_ROOM = 42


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
    """An x, a y and their label."""


def scatter(points: Sequence[Figures]) -> Scatter:
    values = [1, 1.05, *(value for each in points for value in (each.claimed, each.measured) if value)]
    least, most = log(min(values)), log(max(values))
    margin = (most - least) / 15

    def along(value: float | None) -> float:
        fraction = (log(max(value or 0, 1e-9)) - least + margin) / (most - least + 2 * margin)
        return round(_LENGTH * min(max(fraction, 0), 1), 1)

    ticks = [1.0]
    for tick in _TICKS:
        if 0 < along(tick) < _LENGTH and all(abs(along(tick) - along(other)) > _TICK_ROOM for other in ticks):
            ticks.append(tick)
    marks = [
        Mark(each, _START + along(each.claimed), *(_BOTTOM - along(y) for y in (each.measured, each.low, each.high)))
        for each in points
    ]
    return Scatter(marks, [(_START + along(tick), _BOTTOM - along(tick), f"{tick:g}×") for tick in ticks])
