"""Every request completes with fidelity, the bars hold, no guard regresses, and the gain clears the margin.

This is the only rung that accepts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kernels import traffic
from kernels.targets import Workload
from kernels.traffic import Served
from runner.benchmark.scenario import Rounds, Side, host_busy, paired
from runner.hardware import monitor
from runner.ladder.context import LadderRun
from runner.results.evidence import Outcome, Status, Table, WorkloadRun
from runner.results.latency import Replay
from runner.results.verdict import score

_CHECKED_TOKENS = 1024
"""Of each workload's timed requests, with their prompts. At least one request is always checked."""
_SWEEP_PRECISION = 0.02


def evaluate(run: LadderRun) -> Outcome:
    arms, target = run.sides, run.target
    session = _Session(run, arms.head, arms.candidate)
    with monitor.undisturbed(run.device, children=2) as log:
        workloads = session.workloads()
        # A kernel that gains nothing is not worth the rest. One that fails a guard gets the sweep, which shows where.
        sweep = [] if score(workloads[:1]).status is Status.FAIL else session.sweep(workloads)
        replay = None if score(workloads).status is Status.FAIL else session.replay()
    run.progress("checking the served tokens")
    fidelity = arms.teacher.compare(session.checked[arms.head], session.checked[arms.candidate])
    rows = [
        ["Engine", arms.description],
        ["Stopping", f"after {target.window_seconds:,} s" if target.window_seconds else "once the answer was clear"],
        ["Timed requests, drawn afterwards", str(fidelity)],
    ]
    return score(workloads, replay).model_copy(
        update={
            "engine": arms.engine,
            "sweep": sweep,
            "host_busy": session.host_busy,
            "tables": [Table(title="The run", columns=["", "Found"], rows=rows), *log.tables],
            "samples": log.samples,
        }
    )


def measure_gain(run: LadderRun, must_exceed: float) -> WorkloadRun:
    """The rung's first step, which any pass needs."""
    return _Session(run, run.sides.head, run.sides.candidate).compare(run.target.workload, must_exceed, False)


@dataclass
class _Session:
    run: LadderRun
    head: Side
    candidate: Side
    host_busy: float | None = None
    checked: dict[Side, list[Served]] = field(default_factory=dict)
    """The same requests of both arms."""

    def workloads(self) -> list[WorkloadRun]:
        target = self.run.target
        runs = [self.compare(target.workload, self.run.required_gain, is_guard=False)]
        if score(runs).status is not Status.FAIL:
            runs += [self.compare(guard, 1 - target.slowdown_bound, is_guard=True) for guard in target.guards]
        return runs

    def sweep(self, done: Sequence[WorkloadRun]) -> list[WorkloadRun]:
        known = {each.label: each for each in done}
        return [known.get(each.label) or self.compare(each, None, True) for each in traffic.sweep(self.run.target)]

    def replay(self) -> Replay:
        target, scenario, sides = self.run.target, self.run.scenario, (self.head, self.candidate)
        self.run.progress("capturing the graphs for the traffic")
        for side in sides:
            side.call("capture", context=traffic.traffic_context(target))
        rounds = scenario.replay(traffic.replay(target, scenario.draw), sides)
        self._draw_checks(rounds)
        head, candidate = ([block.latencies for block in rounds[side]] for side in sides)
        bars = {"first_token": target.first_token_bar, "per_token": target.per_token_bar}
        return Replay(label=target.traffic.label, bars=bars, head=head, candidate=candidate)

    def compare(self, workload: Workload, must_exceed: float | None, is_guard: bool) -> WorkloadRun:
        """With no threshold it is a point of the sweep, which decides nothing."""
        target, scenario, sides = self.run.target, self.run.scenario, (self.head, self.candidate)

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
            self._draw_checks({side: [block] for side, block in warm_up.items()})  # A server reports more in these.
        if not is_guard:
            self.host_busy = host_busy(rounds[self.candidate])
        return as_run(rounds)

    def _draw_checks(self, rounds: Rounds) -> None:
        """Drawn after the fact, so that a kernel cannot know which requests to get right."""
        served = {side: [request for block in blocks for request in block.requests] for side, blocks in rounds.items()}
        count, tokens = len(served[self.head]), 0
        for index in self.run.scenario.draw.sample(range(count), count):
            for side, requests in served.items():
                self.checked.setdefault(side, []).append(requests[index])
            tokens += len(served[self.head][index].prompt) + len(served[self.head][index].tokens)
            if tokens >= _CHECKED_TOKENS:
                return
