"""The geometry of a review's chart: bars that start at 1×, on one axis."""

from dataclasses import dataclass
from math import ceil, floor, log10

from runner.results.ceiling import Interval
from runner.results.comparison import Comparison

_MOST_TICKS = 5


@dataclass(frozen=True)
class Bar:
    key: str
    label: str
    value: float | None
    interval: Interval | None
    # Percentages of the axis.
    start: float = 0
    width: float = 0
    low: float = 0
    high: float = 0


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    ticks: list[tuple[float, str]]
    origin: float
    required: float


def chart(comparison: Comparison, required_gain: float) -> Chart:
    claimed, limit, gain = comparison.claimed_ceiling, comparison.measured_ceiling, comparison.gain
    ends = [end for interval in (limit, gain) if interval for end in (interval.low, interval.high)]
    ticks = round_ticks([1, required_gain, claimed or 1, *ends])

    def at(ratio: float) -> float:
        return round(100 * (ratio - ticks[0]) / (ticks[-1] - ticks[0]), 2)

    def bar(key: str, label: str, value: float | None, interval: Interval | None) -> Bar:
        if value is None:
            return Bar(key, label, None, None)
        start, end = sorted((at(1), at(value)))
        whisker = (at(interval.low), at(interval.high)) if interval else ()
        return Bar(key, label, value, interval, start, round(end - start, 2), *whisker)

    bars = [
        bar("claimed", "Claimed ceiling", claimed, None),
        bar("measured", "Measured ceiling", limit.value if limit else None, limit),
        bar("gain", "Measured end-to-end gain", gain.value if gain else None, gain),
    ]
    return Chart(bars, [(at(tick), f"{tick:g}×") for tick in ticks], at(1), at(required_gain))


def round_ticks(values: list[float]) -> list[float]:
    """Round numbers that enclose the values."""
    low, high = min(values), max(values)
    least = (high - low) / _MOST_TICKS
    power = 10.0 ** floor(log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return [round(index * step, 9) for index in range(floor(round(low / step, 9)), ceil(round(high / step, 9)) + 1)]
