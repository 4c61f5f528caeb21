"""Checks that vLLM runs the kernel, that it is right on vLLM's calls, and that the model keeps its fidelity."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from math import prod

from kernels import layouts, traffic
from kernels.cases import Case
from kernels.traffic import Request, Served
from runner.benchmark import regions
from runner.benchmark.scenario import Side
from runner.ladder import changes
from runner.ladder.calibration import check_fidelity
from runner.ladder.engines.vllm.context import VllmRun
from runner.ladder.engines.vllm.microbenchmark import profile_each
from runner.ladder.engines.vllm.servers import RecordedCall, WorkerReport
from runner.results.evidence import Outcome, Status, Table
from runner.system.errors import Failure, Rejection

_SIZES_OF_A_LAYOUT = 8
"""vLLM captures some fifty batch sizes, so each run checks only this many of a layout, drawn afresh."""
_MOST_ROWS = 12


def evaluate(run: VllmRun) -> Outcome:
    servers = run.start_seated_servers()
    run.progress("serving requests that join and leave")
    servers.record(on=True)
    head, candidate = _serve(run, [servers.head, servers.candidate])
    servers.record(on=False)
    report = servers.report(servers.candidate)
    found = {part.manifest.operator: _check_calls(run, part, report) for part in run.parts()}
    calls = changes.joined(found) if run.manifest.is_change else found[run.manifest.operator]
    proof = _check_device_launches(run, servers.candidate) if run.device == "cuda" else ""
    run.progress("teacher forcing")
    fidelity = check_fidelity(run, servers.sides, "integration", head, candidate)
    count = sum(call.count for call in report.calls)
    return Outcome(
        status=Status.PASS,
        summary=f"vLLM called it {count:,} times, in {len(report.calls)} shapes. {proof}{calls.summary} {fidelity}",
        engine=servers.engine,
        unjudged=calls.unjudged,
        tables=calls.tables,
    )


def _check_calls(run: VllmRun, part: VllmRun, report: WorkerReport) -> Outcome:
    """Check the calls that vLLM made to one kernel."""
    operator = part.manifest.operator
    if not (cases := [(_case(part, call), call) for call in report.calls if call.operator == operator]):
        problem, why = f"The model never ran {run.name_of(part)}.", report.idle.get(operator, "")
        raise Rejection(Failure(problem=problem, case=run.target.workload.label, got=why))
    for case, call in cases:
        for trace in call.traces:  # The probe sees library calls. Launches are seen on the device, below.
            part.load_checker().check_dispatch(
                case, trace.model_copy(update={"launches": ["unseen"] * (not trace.library_calls)})
            )
    part.progress("checking the calls that vLLM made")
    parity = _replay(part, [case for case, _ in cases])
    tables = [_table(cases), *parity.tables]
    return Outcome(status=Status.PASS, summary=parity.summary, unjudged=parity.unjudged, tables=tables)


def _serve(run: VllmRun, sides: Sequence[Side]) -> list[list[Served]]:
    """Serve the workload's batches, mixed ones, and requests with a cached prefix. Return each side's answers."""
    scenario, workload = run.scenario, run.target.workload
    short = traffic.block(traffic.in_one_step(workload).cut_to(8))
    ragged = scenario.requests(traffic.ragged(workload, scenario.draw))
    continued = [Request(0, ragged[0].prompt + each.prompt[:16], 4) for each in ragged[1:4]]
    blocks = [
        scenario.serve_each(sides, short, is_traced=True, together=True),
        scenario.send_each(sides, ragged, is_traced=True, at_once=traffic.RAGGED_AT_ONCE),
        scenario.send_each(sides, continued, is_traced=True),
        scenario.serve_each(sides, traffic.draining(), is_traced=True, together=True),
    ]
    return [[request for block in blocks for request in block[side].requests] for side in sides]


def _case(run: VllmRun, call: RecordedCall) -> Case:
    """Make a case of a recorded call. A size that no argument shows, such as the context, is the workload's."""
    spec, leading = run.manifest.spec, None
    served = run.manifest.covered(run.target)[0]
    dims, placements = dict(served.dims), {}
    for name, axes in spec.tensors.items():
        shape, strides, offset = call.tensors[name]
        placements[name] = layouts.recorded(shape, strides, offset)
        if spec.any_rank and axes[0] == "tokens" and len(shape) != len(axes):
            leading, shape = shape[:-1], (prod(shape[:-1]), shape[-1])
        dims |= {axis: size for axis, size in zip(axes, shape, strict=True) if axis in dims}
    scalars = {name: value for name, value in call.scalars.items() if name in spec.scalars}
    scalars |= {name: True for name in spec.features if name in call.tensors}  # An optional tensor, such as sinks.
    return Case("as vLLM called it", dims, run.target.dtype, served.values, scalars, placements, leading)


def _replay(run: VllmRun, cases: Sequence[Case]) -> Outcome:
    """Check the kernel against the reference on each layout: at its least size, its largest, and some between."""
    by_layout = defaultdict[str, list[Case]](list)
    for case in sorted(cases, key=lambda each: each.dims["tokens"]):
        sizes = {dim: size for dim, size in case.dims.items() if dim != "tokens"}
        by_layout[str([sizes, case.leading and case.leading[1:], case.layout, case.scalars])].append(case)
    chosen = []
    for first, *rest in by_layout.values():
        between = rest[:-1]
        chosen += [first, *run.scenario.draw.sample(between, min(len(between), _SIZES_OF_A_LAYOUT - 2)), *rest[-1:]]
    with run.harness.resumed():
        summary = "It matches the float64 reference in {count} of them, with vLLM's strides"
        outcome = run.isolated_candidate().check_cases(chosen, summary)
    run.harness.close()
    return outcome


def _check_device_launches(run: VllmRun, side: Side) -> str:
    """Require the kernel in a profile. A call from Python shows only that it was captured, not that it is replayed."""
    names = Counter(kernel.name for step in profile_each(run, [side])[side] for kernel in step.kernels)
    for part in run.parts():
        if not any(regions.is_own(name, part.own_kernels) for name in names):
            problem, expected = f"The GPU never ran {run.name_of(part)}.", " or ".join(sorted(part.own_kernels))
            raise Rejection(Failure(problem=problem, expected=expected, got="only other kernels"))
    launches = sum(count for name, count in names.items() if regions.is_own(name, run.own_kernels))
    return f"A profile of its first steps shows {launches:,} launches on the GPU. "


def _table(cases: Sequence[tuple[Case, RecordedCall]]) -> Table:
    """List the most frequent calls. Each set of strides gets a row before any gets a second, so rare layouts show."""
    by_strides = defaultdict[tuple[int, ...], list[list[str]]](list)
    for _, call in sorted(cases, key=lambda pair: -pair[1].count):
        shape, strides, _offset = next(iter(call.tensors.values()))
        by_strides[strides].append([" × ".join(map(str, shape)), ", ".join(map(str, strides)), f"{call.count:,}"])
    rows = [row for rank in zip_longest(*by_strides.values()) for row in rank if row][:_MOST_ROWS]
    columns = ["Shape of the first argument", "Strides", "Calls"]
    return Table(
        title="The most frequent calls from Python in each layout. A graph's replay makes none",
        columns=columns,
        rows=rows,
    )
