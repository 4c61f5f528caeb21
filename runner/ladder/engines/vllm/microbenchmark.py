"""Profiles both servers, and rejects a kernel if the region of the step that its seat changes has become slower."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean, median
from typing import get_args

from kernels import traffic
from runner.benchmark import contributions, regions
from runner.benchmark.attribution import layers_end
from runner.benchmark.regions import Phase, Region, Step
from runner.benchmark.scenario import Side, alternating
from runner.hardware import monitor
from runner.ladder.context import LadderRun
from runner.ladder.engines.vllm.context import VllmRun
from runner.ladder.engines.vllm.servers import VllmServers, call_probe
from runner.results.ceiling import Paired, measured_ceiling
from runner.results.evidence import Contribution, Outcome, Status, Table
from runner.system.errors import Failure

_SIDES = ("head", "candidate")
_ROUNDS = 4
_DECODE_STEPS, _WARM_UP_TOKENS = 7, 128
_LEAST_SECONDS = 1e-9
"""This keeps a time positive where a side has nothing at all in a region."""
_MOST_ROWS, _LONGEST_NAME = 16, 70


@dataclass(frozen=True)
class _Round:
    prefill: list[Region]
    decode: list[list[Region]]
    """The regions of each decode step that was profiled."""
    head_steps: list[Step]
    candidate_steps: list[Step]

    def seconds(self, side: str, decode_steps: int) -> float:
        def total(found: list[Region]) -> float:
            return regions.totals(found)[_SIDES.index(side)]

        a_step = median(map(total, self.decode)) if self.decode else 0
        return max((total(self.prefill) + decode_steps * a_step) / 1e6, _LEAST_SECONDS)


def evaluate(run: VllmRun) -> Outcome:
    servers, workload = run.start_seated_servers(), run.target.workload
    run.scenario.warm_up(workload.cut_to(_WARM_UP_TOKENS), [servers.head, servers.candidate])
    sides = [servers.head, servers.candidate]
    with monitor.monitored(run.device, children=3) as log:
        # Time the blocks first, since a profile leaves the host slower.
        served = [run.scenario.serve_each(sides[:1], traffic.block(workload)) for _ in range(_ROUNDS)]
        profile_each(run, sides)  # A profiler's first start is slow.
        rounds = [_round(run, servers, order) for order in islice(alternating(sides), _ROUNDS)]
    found = {"engine": servers.engine, "tables": [_table(rounds), *log.tables], "samples": log.samples}
    kernels = [name for each in rounds for region in _all(each) for name in region.candidate]
    for part in run.parts() if run.device == "cuda" else ():
        if not any(regions.is_own(name, part.own_kernels) for name in set(kernels)):
            why = servers.report(servers.candidate).idle.get(part.manifest.operator)
            problem = f"vLLM never runs {run.name_of(part)} in the target's workload."
            failure = Failure(problem=problem, case=workload.label, got=why or "calls only at other sizes")
            return Outcome(status=Status.FAIL, summary=problem, failure=failure, calls_left=0, **found)

    head, candidate = ([each.seconds(side, workload.output_tokens - 1) for each in rounds] for side in _SIDES)
    blocks = [each[servers.head].latencies.seconds for each in served]
    rest = [max(block - region, block / 1000) for block, region in zip(blocks, head, strict=True)]
    measured = Outcome(
        status=Status.PASS,
        summary="",
        operator_seconds=Paired(head=head, other=candidate),
        removal_seconds=Paired(head=blocks, other=rest),
        is_from_profile=True,
        contributions=_contributions(run, rounds, fmean(blocks)) if run.device == "cuda" else [],
        **(_fusions(rounds[-1], run.own_kernels) if run.device == "cuda" else {}),
        **(_parts(rounds[-1].head_steps, workload.output_tokens - 1, median(blocks)) if run.target.sliced_from else {}),
        **found,
    )
    return _decide(run, measured)


def profile_each(run: LadderRun, sides: Sequence[Side]) -> dict[Side, list[Step]]:
    """Profile the workload's prefill and its first decode steps, batched alike on every side."""
    short = regions.profiled(run.target.workload, _DECODE_STEPS)
    requests, found = run.scenario.requests(traffic.block(short)), {}
    for side in sides:
        call_probe(side, "start_profile")
        run.scenario.send_each([side], requests, together=True)
        steps = side.child.parse(list[Step], call_probe(side, "stop_profile", ""))
        found[side] = regions.before_draining(steps, _DECODE_STEPS)
    return found


def _round(run: VllmRun, servers: VllmServers, order: Sequence[Side]) -> _Round:
    run.progress("profiling both sides")
    head, candidate = servers.head, servers.candidate
    steps = profile_each(run, order)

    def differences(phase: Phase) -> list[list[Region]]:
        return [regions.regions(*pair, run.own_kernels) for pair in _pairs(steps[head], steps[candidate], phase)]

    prefill = [region for step in differences("prefill") for region in step]
    return _Round(prefill, differences("decode"), steps[head], steps[candidate])


def _contributions(run: VllmRun, rounds: list[_Round], block_seconds: float) -> list[Contribution]:
    """Divide the regions' time among the kernels of a change. What none of them accounts for comes last."""
    if not run.manifest.is_change:
        return []
    launches = {part.manifest.operator: part.launches for part in run.parts()}
    decode_steps = run.target.workload.output_tokens - 1
    steps = {
        phase: [
            contributions.microseconds(*pair, launches, run.target)
            for each in rounds
            for pair in _pairs(each.head_steps, each.candidate_steps, phase)
        ]
        for phase in get_args(Phase)
    }

    def share(operator: str, side: int) -> float:
        prefill, decode = ([step.get(operator, (0, 0))[side] for step in steps[phase]] for phase in get_args(Phase))
        return (sum(prefill) / len(rounds) + decode_steps * median(decode or [0])) / 1e6 / block_seconds

    found = [Contribution(operator=each, before=share(each, 0), after=share(each, 1)) for each in launches]
    before, after = (fmean(each.seconds(side, decode_steps) for each in rounds) / block_seconds for side in _SIDES)
    before, after = before - sum(each.before for each in found), after - sum(each.after for each in found)
    return [*found, Contribution(operator="", before=before, after=after)]


def _pairs(head: list[Step], candidate: list[Step], phase: Phase) -> list[tuple[Step, Step]]:
    theirs, ours = ([step for step in steps if step.phase == phase] for steps in (head, candidate))
    return list(zip(theirs, ours, strict=False))


def _decide(run: VllmRun, measured: Outcome) -> Outcome:
    assert measured.operator_seconds
    assert measured.share
    speedup, share = measured.operator_seconds.speedup(), measured.share
    limit = measured_ceiling(share, speedup)
    found = f"At {speedup.value:.2f}× on {share.value:.1%} of the time, the ceiling is {limit}."
    if run.device == "cpu":
        summary = f"{found} With no graph to replay, these times hold the profiler's own, and decide nothing."
        return measured.model_copy(update={"summary": summary})
    # A fix or a refactor may lose a little of the whole step, and a speedup nothing of its region.
    if speedup.high < 1 and limit.high < run.required_gain:
        problem = f"The kernel's region of the step is slower than vLLM's own: {speedup}."
        failure = Failure(problem=problem, case=run.target.workload.label, expected="at least 1.00×", got=str(speedup))
        return measured.model_copy(update={"status": Status.FAIL, "summary": problem, "failure": failure})
    return measured.model_copy(update={"summary": found})


def _parts(steps: list[Step], decode_steps: int, block_seconds: float) -> dict[str, float]:
    """Split the device's time in a block at the LM head, for the estimate of the whole model."""
    layers, rest = _LEAST_SECONDS, 0.0
    for step, times in regions.weighted(steps, decode_steps):
        end = layers_end([kernel.name for kernel in step.kernels])
        layers += times * regions.microseconds(step.kernels, slice(0, end)) / 1e6
        rest += times * regions.microseconds(step.kernels, slice(end, len(step.kernels))) / 1e6
    return {"layers_share": layers / block_seconds, "after_layers_share": rest / block_seconds}


def _all(one: _Round) -> list[Region]:
    return [*one.prefill, *(region for step in one.decode for region in step)]


def _fusions(one: _Round, own: set[str]) -> dict[str, list[str]]:
    """List the fusions that the seat broke: regions where the engine's kernels now run beside the submission's."""
    split_off, fused = dict[str, None](), dict[str, None]()
    for region in sorted(_all(one), key=lambda each: each.head_us - each.candidate_us):  # The largest loss first.
        others = [name for name in region.candidate if not regions.is_own(name, own)]
        if others and len(others) < len(region.candidate):
            split_off |= dict.fromkeys(map(_short, others))
            fused |= dict.fromkeys(map(_short, region.head))
    return {"split_off": list(split_off)[:_MOST_ROWS], "fused": list(fused)[:_MOST_ROWS]}


def _table(rounds: list[_Round]) -> Table:
    phases = {"decode": [step for each in rounds for step in each.decode], "prefill": [each.prefill for each in rounds]}
    rows = []
    for phase, steps in phases.items():
        groups = regions.group_alike([region for step in steps for region in step])
        for group in sorted(groups, key=lambda some: -sum(each.head_us + each.candidate_us for each in some)):
            kernels = (", ".join(map(_short, getattr(group[0], side)))[:600] or "nothing" for side in _SIDES)
            times = (f"{fmean(getattr(each, f'{side}_us') for each in group):,.2f}" for side in _SIDES)
            neighbours = f"{fmean(each.neighbours_us for each in group):+,.2f}"
            rows.append([phase, f"{len(group) / len(steps):,.3g}", *kernels, *times, neighbours])
    columns = ["Phase", "Times a step", "The baseline runs", "The candidate runs", "Baseline µs", "Candidate µs"]
    columns.append("Change in overlapping neighbours, µs")
    return Table(title="Where the two steps differ, gaps included", columns=columns, rows=rows[:_MOST_ROWS])


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
