"""The arithmetic of claims and measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import hypot, inf, sqrt
from statistics import fmean, stdev
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import stdtrit

CONFIDENCE = 0.99
_PRIOR_PRECISION = 0.1
"""This tunes the confidence sequence. Any value is valid, and this one is tight from six pairs to a few hundred."""

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def ceiling(share: float, local_speedup: float) -> float:
    """Return the end-to-end gain if `share` of the critical path becomes `local_speedup` times faster."""
    return 1 / (1 - share + share / local_speedup)


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    def overlaps(self, other: "Interval") -> bool:
        return self.low <= other.high and other.low <= self.high

    def differs_from(self, other: "Interval") -> bool:
        """Tell if two figures with independent errors are further apart than their noise."""
        return abs(self.value - other.value) > hypot(self.high - self.value, other.high - other.value)

    @property
    def is_within_noise(self) -> bool:
        """True for a ratio whose interval includes no change."""
        return self.low <= 1 <= self.high

    def __str__(self) -> str:
        return f"{self.value:.3f}× ({self.low:.3f} to {self.high:.3f}{', within noise' * self.is_within_noise})"


def t_interval(value: float, samples: Sequence[float]) -> Interval:
    """Return a t interval for a positive figure, from the spread of independent samples of it."""
    reach = float(stdtrit(len(samples) - 1, (1 + CONFIDENCE) / 2)) * stdev(samples) / sqrt(len(samples))
    return Interval(value, max(value - reach, 1e-9), value + reach)


class Paired(BaseModel):
    """The seconds that the head and another side took for the same work, in interleaved pairs."""

    model_config = ConfigDict(frozen=True)

    head: list[Seconds] = Field(min_length=2)
    other: list[Seconds]

    @model_validator(mode="after")
    def _is_paired(self) -> Self:
        if len(self.head) != len(self.other):
            raise ValueError("each arm needs as many samples as the other")
        return self

    def __add__(self, more: "Paired") -> "Paired":
        return Paired(head=self.head + more.head, other=self.other + more.other)

    def speedup(self) -> Interval:
        """Return total time over total time, so that a rare stall counts in full, with a paired t interval."""
        return t_interval(*self._ratio_and_residuals())

    def sequential_speedup(self, allowance: float = 0) -> Interval:
        """Return the speedup with a confidence sequence, an interval that holds whenever sampling stops.

        It holds the ratios at which the t test's likelihood ratio, mixed over normal effect sizes, is still under
        100. That is a martingale, so it ever gets there with a chance of 1%. `allowance` widens it further.
        """
        ratio, residuals = self._ratio_and_residuals()
        size = len(residuals) + _PRIOR_PRECISION
        root = ((1 - CONFIDENCE) ** 2 * _PRIOR_PRECISION / size) ** (1 / len(residuals))
        slack = root * size - _PRIOR_PRECISION
        reach = ratio * allowance + (_rms(residuals) * sqrt(size * (1 - root) / slack) if slack > 0 else inf)
        return Interval(ratio, max(ratio - reach, 1e-9), ratio + reach)

    def speedup_and_error(self) -> tuple[float, float]:
        """Return the speedup, and its standard error."""
        ratio, residuals = self._ratio_and_residuals()
        return ratio, _rms(residuals) / sqrt(len(residuals) - 1)

    def _ratio_and_residuals(self) -> tuple[float, list[float]]:
        ratio, mean = sum(self.head) / sum(self.other), fmean(self.other)
        return ratio, [(head - ratio * other) / mean for head, other in zip(self.head, self.other, strict=True)]


def _rms(values: Sequence[float]) -> float:
    return hypot(*values) / sqrt(len(values))


def share_by_removal(removal: Paired) -> Interval:
    """Return the fraction of the time that goes away with the operator. Noise cannot take it below zero."""
    gain = removal.speedup()
    return Interval(*(max(0.0, 1 - 1 / ratio) for ratio in (gain.value, gain.low, gain.high)))


def share_by(method: Literal["removal", "doubling", "profile"], seconds: Paired) -> Interval:
    """Return an operator's share. By doubling, that is the fraction of the head's time that a second call adds."""
    if method == "removal":
        return share_by_removal(seconds)
    if method == "profile":  # What is left may be nearly nothing, so it is not what to divide by.
        left = Paired(head=seconds.other, other=seconds.head).speedup()
        return Interval(*(min(max(0.0, 1 - ratio), 0.999) for ratio in (left.value, left.high, left.low)))
    gain = seconds.speedup()
    return Interval(*(min(max(0.0, 1 / ratio - 1), 0.999) for ratio in (gain.value, gain.high, gain.low)))


def measured_ceiling(share: Interval, local_speedup: Interval) -> Interval:
    ends = product((share.low, share.high), (local_speedup.low, local_speedup.high))
    corners = [ceiling(*corner) for corner in ends]
    return Interval(ceiling(share.value, local_speedup.value), min(corners), max(corners))
