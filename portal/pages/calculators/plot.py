"""Where the lines, marks and ticks of a plot go. Each axis grows to hold all that is drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

Point = tuple[float, float]
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 376, 12, 236


@dataclass(frozen=True)
class Axis:
    title: str
    label: Callable[[float], str]
    is_log: bool = True


@dataclass(frozen=True)
class Plot:
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: dict[str, str]
    """The points of a polyline, by its caption. The first is solid, the second dashed and the third dotted."""
    marks: dict[str, Point]
    """By caption. The first is a disc and the second a diamond."""


def plot(x: Axis, y: Axis, lines: Mapping[str, Sequence[Point]], marks: Mapping[str, Point]) -> Plot:
    xs, ys = zip(*marks.values(), *(point for line in lines.values() for point in line), strict=True)
    across, x_ticks = _scale(x, xs, _LEFT, _RIGHT)
    up, y_ticks = _scale(y, ys, _BOTTOM, _TOP)
    drawn = {caption: " ".join(f"{across(a)},{up(b)}" for a, b in line) for caption, line in lines.items()}
    placed = {caption: (across(a), up(b)) for caption, (a, b) in marks.items()}
    return Plot(x.title, y.title, x_ticks, y_ticks, drawn, placed)


def sweep(low: float, high: float, points: int = 80) -> list[float]:
    """Evenly spaced on a logarithmic axis."""
    return [low * (high / low) ** (index / points) for index in range(points + 1)]


def _scale(
    axis: Axis, values: Sequence[float], start: int, end: int
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    warp: Callable[[float], float] = log10 if axis.is_log else float
    low, high = warp(min(values)), warp(max(values))
    span = max(high - low, 1 if axis.is_log else high / 100)
    unit = 1 if axis.is_log else 10 ** floor(log10(span / 5))
    step = ceil(span / 6) if axis.is_log else next(unit * each for each in (1, 2, 5, 10) if unit * each >= span / 5)
    first = floor(low / step + 1e-9)
    last = max(ceil(high / step - 1e-9), first + 1)

    def place(value: float) -> float:
        return round(start + (end - start) * (warp(value) / step - first) / (last - first), 1)

    ticks = [10.0 ** (index * step) if axis.is_log else index * step for index in range(first, last + 1)]
    return place, [(place(tick), axis.label(tick)) for tick in ticks]
