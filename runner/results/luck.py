"""Luck at start-up: how far a gain moves from one start of the two sides to the next, however long each is timed."""

from collections.abc import Sequence
from math import hypot, sqrt
from statistics import NormalDist, fmean, variance
from typing import NamedTuple

from scipy.special import stdtrit

from runner.results.ceiling import CONFIDENCE, Paired


class Pace(NamedTuple):
    """The logarithm of a start's time for a token, over that of the starts that it was timed with."""

    value: float
    error: float
    """The standard error that the noise of blocks leaves."""


COMPARISONS = 5
"""Luck is estimated from this many independent comparisons between starts, which six starts at once give."""
_USUAL_DEVIATIONS = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_DEVIATIONS = float(stdtrit(COMPARISONS, (1 + CONFIDENCE) / 2))
_FOR_LOOKING_AGAIN = 1.15
"""A run looks after every start, so with several the interval is wider. `benchmarks.stopping` gives the error rates."""
_CLEARLY = 4
_MOST_IF_UNCLEAR = 0.02
"""A spread of starts is clearly luck if its variance is so many times the blocks' noise. Else it counts up to this."""


def comparisons(groups: Sequence[Sequence[Pace]]) -> int:
    return sum(len(group) - 1 for group in groups)


def start_noise(groups: Sequence[Sequence[Pace]], usual: float) -> float:
    """Return the fraction of a gain that luck stays within, from groups of starts of one engine.

    Too few comparisons would give a t interval that nothing clears, so `usual` stands in for those that are missing.
    """
    variances = [_variance_of_a_gain(group) for group in groups for _ in group[1:]]
    variances += [(usual / _USUAL_DEVIATIONS) ** 2] * (COMPARISONS - len(variances))
    return _DEVIATIONS * sqrt(fmean(variances))


def noise_given(start_noise: float, starts: Sequence[Paired]) -> float:
    """Return the start noise, revised by how far the gains of a run's own starts differ beyond their blocks' noise.

    It is never less than they show alone, since a kernel can bring luck of its own, as by tuning itself.
    """
    if not (more := len(starts) - 1):
        return start_noise
    gains, errors = zip(*(each.speedup_and_error() for each in starts), strict=True)
    own = max(variance(gains) - fmean(error**2 for error in errors), 0) / fmean(gains) ** 2
    both = fmean([(start_noise / _DEVIATIONS) ** 2, own], weights=[COMPARISONS, more])
    return _FOR_LOOKING_AGAIN * _DEVIATIONS * sqrt(max(both, own))


def left_after_averaging(pairs: Sequence[int]) -> float:
    """Return the fraction of one start's luck that is left in the gain over starts with so many pairs each."""
    return hypot(*pairs) / sum(pairs)


def _variance_of_a_gain(group: Sequence[Pace]) -> float:
    """Return the luck of two sides. A busy machine's noise must not be kept as luck, but it can hide some."""
    spread, noise = 2 * variance(each.value for each in group), 2 * fmean(each.error**2 for each in group)
    if spread > _CLEARLY * noise:
        return spread - noise
    return min(max(spread - noise, spread / 2), (_MOST_IF_UNCLEAR / _DEVIATIONS) ** 2)
