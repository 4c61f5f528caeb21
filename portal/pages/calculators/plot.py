"""Lays out the lines, marks and ticks of a calculator's plot. Each axis grows to hold all that is drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from portal.core.ticks import Scale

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
    """The position of each mark, by its caption. The first is a disc and the second a diamond."""


def plot(x: Axis, y: Axis, lines: Mapping[str, Sequence[Point]], marks: Mapping[str, Point]) -> Plot:
    xs, ys = zip(*marks.values(), *(point for line in lines.values() for point in line), strict=True)
    across, up = Scale.around(xs, _LEFT, _RIGHT, is_log=x.is_log), Scale.around(ys, _BOTTOM, _TOP, is_log=y.is_log)
    drawn = {caption: " ".join(f"{across.at(a)},{up.at(b)}" for a, b in line) for caption, line in lines.items()}
    placed = {caption: (across.at(a), up.at(b)) for caption, (a, b) in marks.items()}
    return Plot(x.title, y.title, across.labelled(x.label), up.labelled(y.label), drawn, placed)


def log_space(low: float, high: float, points: int = 80) -> list[float]:
    """Return values that are evenly spaced on a logarithmic axis."""
    return [low * (high / low) ** (index / points) for index in range(points + 1)]
