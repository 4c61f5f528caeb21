"""Times the kernel in isolation, and rejects it if it is slower than the head or its ceiling misses the margin."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from kernels.targets import Hardware
from runner.benchmark import shares
from runner.benchmark.calls import ServedCall, served_calls
from runner.benchmark.microbenchmark import CANDIDATE, HEAD, PEER, CallTimer, time_isolated
from runner.benchmark.scenario import host_busy
from runner.benchmark.timing import StagedCall, check_floor
from runner.hardware import monitor
from runner.ladder.engines.transformers.context import TransformersRun
from runner.results.ceiling import Paired, measured_ceiling
from runner.results.evidence import Outcome, Roofline, Status, Table, TimedCall
from runner.system.errors import CannotJudge, Failure, Rejection

_MOST_SHAPES = 8
"""Only the shapes that move the most bytes are timed, since chunked prefill can make many."""

Timings = Sequence[tuple[ServedCall, Mapping[str, CallTimer]]]


def evaluate(run: TransformersRun) -> Outcome:
    return _against_the_reference(run) if run.manifest.reference else _against_the_head(run)


def _against_the_reference(run: TransformersRun) -> Outcome:
    """Time a custom operator. It has no seat, so its baseline is the chain of operations that it replaces."""
    run.require_own_hardware()
    planner = run.load_planner()
    calls = [ServedCall(planner.spec, planner.serve(each), each.calls) for each in run.manifest.covered(run.target)]
    if not all(planner.can_dry_run(call.case) for call in calls):
        raise CannotJudge("The author's shapes are too large to time on this runner.")
    assert run.manifest.reference
    if run.manifest.reference.samples:
        raise CannotJudge("A sampler's reference gives probabilities and draws nothing, so it is no baseline to time.")
    if run.device == "cuda":
        _require_capturable_reference(run, calls[0])
    sides = {HEAD: run.start_custom_reference(), CANDIDATE: run.start_timer()}
    with monitor.monitored(run.device, children=2) as log:
        timed = time_isolated(
            sides, calls, run.load_checker(), run.target, run.progress, never_paused=run.start_custom_reference()
        )
    timings = list(zip(calls, timed, strict=True))
    return _outcome(run, timings, log)


def _require_capturable_reference(run: TransformersRun, call: ServedCall) -> None:
    """A reference that reads its tensors on the host, as most for attention do, is no fault of the kernel's."""
    child = run.start_custom_reference()
    try:
        StagedCall(child, run.load_checker(), call.case, slot=0, calls=1)
    except Rejection as error:
        raise CannotJudge(f"The reference cannot be timed in a CUDA graph: {error}") from None
    child.call("unstage")


def _against_the_head(run: TransformersRun) -> Outcome:
    arms, target, manifest = run.start_arms(), run.target, run.manifest
    ablations = [arms.open_without(manifest.operator, everywhere=False)]
    head = arms.open_head()
    warm = run.scenario.warm_up(target.workload, [head, *ablations])
    served = served_calls(manifest.spec, target, warm[ablations[0]].activity.calls)
    calls = [call for call in served if call.case.is_inside(manifest.envelope)]
    run.require_checked(call.case.dims for call in calls)
    left = sum(call.count for call in served if call not in calls)
    if not calls:
        shapes = "; ".join(call.label for call in served) or "none: another kernel or path has taken its place"
        problem = f"The baseline calls {manifest.operator} at no shape that the envelope covers."
        failure = Failure(problem=problem, case=target.workload.label, got=f"calls at {shapes}")
        return Outcome(status=Status.FAIL, summary=problem, failure=failure, calls_left=left, engine=arms.engine)
    if left:
        ablations.append(arms.open_without(manifest.operator, everywhere=True))
        run.scenario.warm_up(target.workload, ablations[1:])
    sides = {HEAD: head.child, CANDIDATE: arms.load()[1]}
    if target.hardware.is_gpu or target.compiles:  # On a CPU, compiling takes longer than all the rest of a run.
        sides[PEER] = head.child
    with monitor.monitored(run.device, children=2) as log:
        rounds, (covered, *everywhere) = shares.measure(run.scenario, target, head, ablations)
        roofline = arms.measure_roofline()
        isolated = time_isolated(sides, calls[:_MOST_SHAPES], run.load_checker(), target, run.progress)
    timings = list(zip(calls, isolated, strict=False))
    for call, timed in timings:
        staged = timed[CANDIDATE].staged
        # Values decide the work of some operators, and half of the average is less than any draw gives.
        bytes_moved, flops = (staged.copies * each / (2 if call.spec.served_work else 1) for each in call.work)
        seconds = staged.copies * min(timed[CANDIDATE].seconds)
        check_floor(call.case, bytes_moved, flops / call.spec.flop_rate, seconds, target.hardware)
    found = {
        f"{target.share_method}_seconds": covered,
        "everywhere_seconds": next(iter(everywhere), None),
        "calls_left": left,
        "engine": arms.engine,
        "host_busy": host_busy(rounds[head]),
    }
    return _outcome(run, timings, log, roofline=roofline, **found)


def _outcome(
    run: TransformersRun, timings: Timings, log: monitor.GpuLog, roofline: Roofline | None = None, **found: Any
) -> Outcome:
    def in_a_block(side: str) -> list[float]:
        weighted = ([call.count * seconds for seconds in timed[side].seconds] for call, timed in timings)
        return list(map(sum, zip(*weighted, strict=True)))

    how = "replayed in a CUDA graph" if run.device == "cuda" else "called in a loop"
    samples = {
        f"seconds a call, {side}, {call.label}": each.seconds for call, timed in timings for side, each in timed.items()
    }
    calls = [_timed_call(call, timed, run.target.hardware.cache_bytes) for call, timed in timings]
    measured = Outcome(
        status=Status.PASS,
        summary="",
        tables=[
            _times(timings, calls, roofline, run.target.hardware, how),
            *[_costs(timings)] * (run.device == "cuda"),
            *log.tables,
        ],
        operator_seconds=Paired(head=in_a_block(HEAD), other=in_a_block(CANDIDATE)),
        timed_calls=calls,
        roofline=roofline,
        samples=samples | log.samples,
        **found,
    )
    failure, summary = _decide(run, measured)
    status = Status.FAIL if failure else Status.PASS
    return measured.model_copy(update={"status": status, "summary": summary, "failure": failure})


def _decide(run: TransformersRun, measured: Outcome) -> tuple[Failure | None, str]:
    assert measured.operator_seconds
    speedup, share = measured.operator_seconds.speedup(), measured.share
    floor, case = min(run.required_gain, 1), run.target.workload.label
    if speedup.high < floor:
        problem = f"The kernel is slower than the baseline: {speedup}."
        return Failure(problem=problem, case=case, expected=f"at least {floor:.2f}×", got=str(speedup)), problem
    if share is None:
        return None, f"It runs at {speedup} the speed of the author's reference."
    limit = measured_ceiling(share, speedup)
    found = f"At {speedup.value:.2f}× on {share.value:.1%} of the time, the ceiling is {limit}"
    if limit.high < run.required_gain:
        problem, expected = f"{found}, which cannot reach the required {run.required_gain:.2f}×.", run.required_gain
        return Failure(problem=problem, case=case, expected=f"at least {expected:.2f}×", got=str(limit)), problem
    return None, f"{found}."


def _timed_call(call: ServedCall, timed: Mapping[str, CallTimer], cache_bytes: int) -> TimedCall:
    medians = {side: median(each.seconds) for side, each in timed.items()}
    is_cold = timed[HEAD].staged.copies * call.work[0] > cache_bytes
    return TimedCall(label=call.label, dims=dict(call.case.dims), seconds=medians, cache="cold" if is_cold else "warm")


def _times(
    timings: Timings, calls: Sequence[TimedCall], roofline: Roofline | None, hardware: Hardware, how: str
) -> Table:
    rows = []
    for (call, _), timed in zip(timings, calls, strict=True):
        medians = timed.seconds
        floor, bound = call.floor(roofline, hardware) if roofline else (None, "")
        rows.append(
            [
                call.label,
                f"{call.count:,}",
                timed.cache,
                *(_microseconds(medians.get(side)) for side in (HEAD, CANDIDATE, PEER)),
                f"{_microseconds(floor)} {bound}".strip(),
                f"{medians[HEAD] / medians[CANDIDATE]:,.2f}",
            ]
        )
    columns = [
        "Shape",
        "Calls in a block",
        "Cache",
        "Baseline µs",
        "Candidate µs",
        f"{PEER} µs",
        "Roofline µs",
        "Speedup ×",
    ]
    return Table(title=f"Median time of a call, {how}", columns=columns, rows=rows)


def _costs(timings: Timings) -> Table:
    rows = []
    for call, timed in timings:
        costs = [timed[side].cost for side in (HEAD, CANDIDATE)]
        workspaces = (f"{cost.workspace_bytes or 0:,}" for cost in costs)
        rows.append([call.label, *(_microseconds(cost.host_seconds) for cost in costs), *workspaces])
    columns = [
        "Shape",
        "Baseline host µs",
        "Candidate host µs",
        "Baseline workspace bytes",
        "Candidate workspace bytes",
    ]
    return Table(title="What a graph hides, as each process reports it", columns=columns, rows=rows)


def _microseconds(seconds: float | None) -> str:
    return "–" if seconds is None else f"{seconds * 1e6:,.2f}"
