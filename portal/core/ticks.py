"""Chooses the ticks of every chart's axis, and places values along it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil, floor, log10

_MOST_STEPS = 5
_MOST_DECADES = 6
_NEARLY_LINEAR = 3
"""A logarithmic axis whose values lie within this ratio gets evenly spaced ticks, since 1, 2 and 5 would be too few."""


@dataclass(frozen=True)
class Scale:
    """An axis that runs from its first tick, drawn at `start`, to its last, drawn at `end`."""

    ticks: list[float]
    start: float
    end: float
    is_log: bool

    @classmethod
    def around(cls, values: Iterable[float], start: float, end: float, *, is_log: bool = False) -> "Scale":
        """Make the scale whose round ticks just enclose the values. On a logarithmic one they must be positive."""
        values = list(values)
        return cls((_log_ticks if is_log else _linear_ticks)(min(values), max(values)), start, end, is_log)

    def at(self, value: float) -> float:
        here, low, high = (log10(each) if self.is_log else each for each in (value, self.ticks[0], self.ticks[-1]))
        return round(self.start + (self.end - self.start) * (here - low) / (high - low), 2)

    def labelled(self, label: Callable[[float], str]) -> list[tuple[float, str]]:
        """Return the position and the label of each tick."""
        return [(self.at(tick), label(tick)) for tick in self.ticks]


def _linear_ticks(low: float, high: float) -> list[float]:
    """Step by 1, 2 or 5 times a power of ten."""
    least = (max(high - low, abs(high) / 100) or 1) / _MOST_STEPS
    power = floor(log10(least))
    factor = next(each for each in (1, 2, 5, 10) if each * 10.0**power >= least)
    return [_decimal(index * factor, power) for index in _enclosing(low, high, factor * 10.0**power)]


def _log_ticks(low: float, high: float) -> list[float]:
    """Take the finest of even steps, 1-2-5 in each decade, and whole decades that does not crowd the axis."""
    if high <= _NEARLY_LINEAR * low:
        return _linear_ticks(low, high)
    fine = [_decimal(factor, power) for power in _enclosing(log10(low), log10(high), 1) for factor in (1, 2, 5)]
    first, last = sum(tick <= low for tick in fine[1:]), sum(tick < high for tick in fine)
    if last - first <= _MOST_STEPS:
        return fine[first : last + 1]
    step = ceil((log10(high) - log10(low)) / _MOST_DECADES)
    return [_decimal(1, index * step) for index in _enclosing(log10(low), log10(high), step)]


def _enclosing(low: float, high: float, step: float) -> range:
    """Count the multiples of `step` that enclose a range. There are at least two, and rounding errors add none."""
    first = floor(round(low / step, 9))
    return range(first, max(ceil(round(high / step, 9)), first + 1) + 1)


def _decimal(digits: int, power: int) -> float:
    """Return digits × 10^power as the nearest float, which a product of floats may miss."""
    return float(f"{digits}e{power}")
