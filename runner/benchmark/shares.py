"""Measures an operator's share `f`, by timing the head against the head with that operator removed or doubled."""

import time
from collections.abc import Sequence

from kernels.targets import Target
from runner.benchmark.scenario import Rounds, Scenario, Side, paired
from runner.results.ceiling import Paired

_PRECISION = 0.005
_SECONDS_A_SIDE = 5


def measure(scenario: Scenario, target: Target, head: Side, others: Sequence[Side]) -> tuple[Rounds, list[Paired]]:
    """Serve the warmed-up sides in alternation until each ratio is known to half a point, or the time is spent."""
    deadline = time.monotonic() + _SECONDS_A_SIDE * (1 + len(others))

    def ratios(rounds: Rounds) -> list[Paired]:
        return [paired(rounds[head], rounds[side]) for side in others]

    def is_precise(rounds: Rounds) -> bool:
        gains = map(Paired.speedup, ratios(rounds))
        return time.monotonic() > deadline or all(gain.high - gain.value < _PRECISION for gain in gains)

    rounds = scenario.interleave(target.workload, [head, *others], is_precise)
    return rounds, ratios(rounds)
