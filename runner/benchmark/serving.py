"""The end-to-end comparison of two engines: the target's workload, its guards, a sweep and a replay of traffic."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kernels import traffic
from kernels.targets import Target, Workload
from kernels.traffic import Served
from runner.benchmark.scenario import Rounds, Scenario, Side, host_busy, paired
from runner.results.evidence import Status, WorkloadRun
from runner.results.latency import Replay
from runner.results.verdict import score

_CHECKED_TOKENS = 1024
"""Fidelity is checked on this many tokens of each workload, prompts included, and on at least one request."""
_SWEEP_PRECISION = 0.02


@dataclass
class ServingBenchmark:
    """Serves the same requests on both sides, and keeps a sample of them for the check of fidelity."""

    target: Target
    scenario: Scenario
    head: Side
    candidate: Side
    host_busy: float | None = None
    checked: dict[Side, list[Served]] = field(default_factory=dict)
    """The sample, which holds the same requests for both sides."""

    def workloads(self, required_gain: float) -> list[WorkloadRun]:
        """Time the target's workload and then, unless it fails, the guard workloads."""
        target = self.target
        runs = [self.compare(target.workload, required_gain, is_guard=False)]
        if score(runs).status is not Status.FAIL:
            runs += [self.compare(guard, 1 - target.slowdown_bound, is_guard=True) for guard in target.guards]
        return runs

    def sweep(self, done: Sequence[WorkloadRun]) -> list[WorkloadRun]:
        """Time the workload at several concurrencies, reusing the runs that are `done`."""
        known = {each.label: each for each in done}
        return [known.get(each.label) or self.compare(each, None, True) for each in traffic.sweep(self.target)]

    def replay(self) -> Replay:
        """Send the target's traffic open-loop to each side."""
        target, scenario, sides = self.target, self.scenario, (self.head, self.candidate)
        scenario.progress("capturing the graphs for the traffic")
        for side in sides:
            side.call("capture", context=traffic.traffic_context(target))
        rounds = scenario.replay(traffic.replay(target, scenario.draw), sides)
        self._draw_checks(rounds)
        head, candidate = ([block.latencies for block in rounds[side]] for side in sides)
        bars = {"first_token": target.first_token_bar, "per_token": target.per_token_bar}
        return Replay(label=target.traffic.label, bars=bars, head=head, candidate=candidate)

    def compare(self, workload: Workload, must_exceed: float | None, is_guard: bool) -> WorkloadRun:
        """Time a workload until its gain is clear of the threshold. A point of the sweep has no threshold."""
        target, scenario, sides = self.target, self.scenario, (self.head, self.candidate)

        def as_run(rounds: Rounds) -> WorkloadRun:
            return WorkloadRun(
                label=workload.label,
                is_guard=is_guard,
                must_exceed=must_exceed or 0,
                seconds=paired(rounds[self.head], rounds[self.candidate]),
                concurrency=workload.concurrency,
                tokens=workload.concurrency * workload.output_tokens,
                is_sequential=True,
                start_noise=target.hardware.start_noise,
            )

        def is_clear(rounds: Rounds) -> bool:
            gain = as_run(rounds).gain
            if must_exceed is None:
                return gain.high - gain.value < _SWEEP_PRECISION or len(rounds[self.head]) >= workload.blocks // 4
            return not gain.low <= must_exceed <= gain.high

        warm_up = scenario.warm_up(workload, sides)
        rounds = scenario.interleave(workload, sides, is_clear, window=0 if is_guard else target.window_seconds)
        if must_exceed is not None:
            self._draw_checks(rounds)
            self._draw_checks({side: [block] for side, block in warm_up.items()})  # Only these have log-probabilities.
        if not is_guard:
            self.host_busy = host_busy(rounds[self.candidate])
        return as_run(rounds)

    def _draw_checks(self, rounds: Rounds) -> None:
        """Add to the sample. It is drawn afterwards, so that a kernel cannot know which requests to get right."""
        served = {side: [request for block in blocks for request in block.requests] for side, blocks in rounds.items()}
        count, tokens = len(served[self.head]), 0
        for index in self.scenario.draw.sample(range(count), count):
            for side, requests in served.items():
                self.checked.setdefault(side, []).append(requests[index])
            tokens += len(served[self.head][index].prompt) + len(served[self.head][index].tokens)
            if tokens >= _CHECKED_TOKENS:
                return
