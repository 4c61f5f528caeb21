"""Checks that the model really calls the kernel, and keeps its fidelity over long generations and ragged batches."""

from collections import Counter

from kernels import traffic
from kernels.cases import Case
from runner.ladder.calibration import check_fidelity
from runner.ladder.engines.transformers.context import TransformersRun
from runner.results.evidence import Outcome, Status, Table
from runner.sandbox.messages import CallCount
from runner.system.errors import Failure, Rejection

_KERNEL, _FALLBACK, _HEAD = "this kernel", "its fallback", "the baseline"
_MOST_ROWS = 12


def evaluate(run: TransformersRun) -> Outcome:
    arms, workload = run.start_arms(), run.target.workload
    sides = [arms.open_head(), arms.open_candidate()]
    run.progress("serving requests that join and leave")
    short = traffic.block(workload.cut_to(4))
    ragged = traffic.ragged(workload, run.scenario.draw)
    # The longest prompt does not fit one step, so prefill is chunked, and mixed with decode.
    limits = {"at_once": traffic.RAGGED_AT_ONCE, "step_tokens": 2 * ragged[0].prompt_tokens // 3}
    blocks = [
        run.scenario.serve_each(sides, short, is_traced=True),
        run.scenario.serve_each(sides, ragged, is_traced=True, **limits),
        run.scenario.serve_each(sides, traffic.draining(), is_traced=True),
    ]
    counts = Counter[tuple[str, str]]()
    for calls in (calls for block in blocks for calls in block[sides[1]].activity.calls):
        for went_to, count in _split(run, calls).items():
            counts[" × ".join(map(str, calls.dims.values())), went_to] += count
    totals = Counter[str]()
    for (_, went_to), count in counts.items():
        totals[went_to] += count
    if not totals[_KERNEL]:
        raise Rejection(Failure(problem="The model never ran the kernel.", case=workload.label))

    run.progress("teacher forcing")
    head, candidate = ([request for block in blocks for request in block[side].requests] for side in sides)
    fidelity = check_fidelity(run, run.start_sides(), "integration", head, candidate)
    ranked = (+counts).most_common()
    shown = ranked[:_MOST_ROWS] + [each for each in ranked[_MOST_ROWS:] if each[0][1] == _FALLBACK][:_MOST_ROWS]
    rows = [[shape, f"{count:,}", went_to] for (shape, went_to), count in shown]
    title = (
        f"The most frequent calls and fallbacks in {len(candidate)} requests, "
        f"with prompts of 1 to {ragged[0].prompt_tokens:,} tokens and up to {ragged[0].output_tokens} tokens out"
    )
    return Outcome(
        status=Status.PASS,
        summary=(
            f"The model ran it {totals[_KERNEL]:,} times, with {totals[_FALLBACK]:,} fallbacks, "
            f"and left {totals[_HEAD]:,} calls with the baseline. {fidelity}"
        ),
        tables=[Table(title=title, columns=["Shape", "Calls", "Went to"], rows=rows)],
        engine=arms.engine,
    )


def _split(run: TransformersRun, calls: CallCount) -> dict[str, int]:
    """Divide a shape's calls between the kernel, its fallback and the head, in the proportions of the traced ones."""
    case = Case("seated in the model", calls.dims, run.target.dtype)
    if not (case.is_inside(run.manifest.envelope) and run.was_checked(calls.dims)):
        return {_HEAD: calls.count}
    if not calls.traces:
        raise Rejection(Failure(problem="The model's calls were counted, and none could be watched.", case=str(case)))
    for trace in calls.traces:
        run.load_checker().check_dispatch(case, trace)
    fallbacks = round(calls.count * sum(bool(trace.library_calls) for trace in calls.traces) / len(calls.traces))
    return {_KERNEL: calls.count - fallbacks, _FALLBACK: fallbacks}
