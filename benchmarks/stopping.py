"""Simulate the serving rung's stopping rule on made-up noise, with the code that times real engines.

python -m benchmarks.stopping [--trials N]
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import exp, sqrt
from random import Random
from statistics import median
from typing import cast

from kernels.heads import Head
from kernels.targets import TARGETS, Arrival, Target
from runner.benchmark import pace
from runner.benchmark.scenario import Block, Scenario, Side
from runner.benchmark.serving import ServingBenchmark, Timing, plan
from runner.results import luck
from runner.results.evidence import Status
from runner.results.latency import Latencies
from runner.results.verdict import score
from runner.sandbox.messages import ServingStats
from runner.sandbox.process import Child

_START_SECONDS = 20
_STALL_FACTOR = 1.3
_IDLE = ServingStats(calls=[], host_busy=None)


@dataclass(frozen=True)
class Noise:
    within: float
    """The standard deviation of a gain between pairs of blocks."""
    between: float
    """The same between starts of the two sides."""
    block_seconds: float = 1
    stalls: float = 0
    """The share of blocks that stall."""


@dataclass(frozen=True)
class Result:
    shares: dict[Status, float]
    """The share of the runs that ended with each status."""
    covered: float
    """The share of the runs whose last interval held the true gain."""
    seconds: float
    """The time of the median run."""


@dataclass
class Machine:
    """Makes up the times of blocks, and counts them on a clock of its own."""

    noise: Noise
    draw: Random
    now: float = 0
    speeds: dict[Side, float] = field(default_factory=dict)

    @property
    def scenario(self) -> Scenario:
        serve = self.serve

        class Simulated(Scenario):
            def serve_each(self, sides: Sequence[Side], arrivals: Iterable[Arrival], **_: int) -> dict[Side, Block]:
                return {side: serve(side) for side in sides}

        return Simulated(1, self.draw, lambda doing: None, lambda: self.now)

    def start(self, *speeds: float) -> list[Side]:
        """Start an engine for each true speed, and draw its luck."""
        self.now += _START_SECONDS
        lucky = (speed * exp(self.draw.gauss(0, self.noise.between / sqrt(2))) for speed in speeds)
        self.speeds = {Side(cast(Child, object()), ""): speed for speed in lucky}
        return list(self.speeds)

    def serve(self, side: Side) -> Block:
        seconds = self.noise.block_seconds * exp(self.draw.gauss(0, self.noise.within / sqrt(2))) / self.speeds[side]
        seconds *= _STALL_FACTOR if self.draw.random() < self.noise.stalls else 1
        self.now += seconds
        return Block(Latencies(seconds=seconds, tokens=1, first_token=[0], per_token=[seconds]), [], _IDLE)


def sample(machine: Machine, target: Target, timings: Sequence[Timing], gain: float) -> ServingBenchmark:
    """Time a candidate whose true gain is known, as the serving rung would."""

    benchmark = ServingBenchmark(target, machine.scenario, timings)
    while benchmark.sample(*machine.start(1, gain)):
        pass
    return benchmark


def simulate(
    target: Target, noise: Noise, gain: float, *, trials: int, is_speedup: bool = False, starts: int = 6
) -> Result:
    """Run the target's workload many times. Each trial first measures luck afresh, from so many `starts`."""
    draw, statuses, covered, seconds = Random(0), Counter[Status](), 0, []
    for _ in range(trials):
        machine = Machine(noise, draw)
        groups = [pace.measure(machine.scenario, target, machine.start(*[1] * starts))] if starts else []
        start_noise, machine.now = luck.start_noise(groups, target.hardware.start_noise), 0
        timings = plan(Head.first(target), is_speedup=is_speedup, start_noise=start_noise)[:1]
        [run] = sample(machine, target, timings, gain).workloads
        statuses[score([run]).status] += 1
        covered += run.gain.low <= gain <= run.gain.high
        seconds.append(machine.now)
    return Result({status: statuses[status] / trials for status in Status}, covered / trials, median(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    trials, target = parser.parse_args().trials, TARGETS["qwen3-0.6b-h100"]
    noisy = Noise(0.02, 0.005, block_seconds=0.25)
    print("| Between blocks, between starts | True gain | Pass | Fail | Inconclusive | Covered | Median time |")
    for noise, starts in (
        (Noise(0.003, 0.0008), 6),
        (noisy, 6),
        (replace(noisy, stalls=0.02), 6),
        (replace(noisy, within=0.003), 6),
        (noisy, 2),
    ):
        label = f"{noise.within:.1%}, {noise.between:.2%}{', stalls' * bool(noise.stalls)}, from {starts} starts"
        for gain in (1 - target.slowdown_bound, 1):
            found = simulate(target, noise, gain, trials=trials, starts=starts)
            shares = [*(found.shares[each] for each in (Status.PASS, Status.FAIL, Status.INCONCLUSIVE)), found.covered]
            cells = [label, f"{gain:g}×", *(f"{each:.1%}" for each in shares), f"{found.seconds:.0f} s"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
