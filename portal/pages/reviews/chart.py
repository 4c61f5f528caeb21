"""Lays out a review's chart of claimed and measured gain: bars that start at 1×, on one axis."""

from dataclasses import dataclass

from portal.core.ticks import Scale
from runner.results.ceiling import Interval
from runner.results.comparison import Comparison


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
    scale = Scale.around([1, required_gain, claimed or 1, *ends], 0, 100)
    at = scale.at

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
    return Chart(bars, scale.labelled("{:g}×".format), at(1), at(required_gain))
