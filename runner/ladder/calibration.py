"""Holds a run to what lies behind its head: stock's fidelity, the best earlier head's speed, and luck at start-up.

Each is read from the target's calibration. What that lacks is measured, in engines that hold no submitted code.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from kernels import traffic
from kernels.heads import Head
from kernels.traffic import Request, Served
from runner.benchmark import pace
from runner.benchmark.calibration import CalibrationFile, digest
from runner.benchmark.scenario import Side
from runner.benchmark.serving import estimate_gains
from runner.benchmark.sides import Sides
from runner.correctness.fidelity import Fidelity
from runner.hardware import monitor
from runner.results import luck
from runner.results.ladder import Rung

if TYPE_CHECKING:
    from runner.ladder.context import LadderRun

_STOCK_SAMPLES = 8
"""Runs on the first head serve the stock engine anyway, so this many of them add to its measurement."""
_STARTING_SECONDS = {"cpu": 15, "cuda": 60}
"""No further engines are started to measure luck once it has taken this long."""
_USUAL_ON_A_CPU = 0.01
"""This is to a CPU what `kernels.targets.START_NOISE` is to a GPU."""


def file_for(run: LadderRun, sides: Sides) -> CalibrationFile:
    return CalibrationFile.of(run.target, run.environment, sides.engine)


def check_fidelity(
    run: LadderRun, sides: Sides, rung: Rung, head: Sequence[Served], candidate: Sequence[Served]
) -> Fidelity:
    """Raise Rejection unless the candidate's answers are about as near to the reference as the stock engine's."""
    try:
        return _compare(run, sides, rung, head, candidate)
    finally:
        sides.release_teacher()


def _compare(run: LadderRun, sides: Sides, rung: Rung, head: Sequence[Served], candidate: Sequence[Served]) -> Fidelity:
    file, teacher, target = file_for(run, sides), sides.load_teacher(), run.target
    kind = "; ".join([rung, target.traffic.label, *(guard.label for guard in target.guards)])
    kept = file.read().stock.get(kind, [])
    if not run.head_or_first.kernels:
        fidelity = teacher.compare(head, candidate)
        if len(kept) < _STOCK_SAMPLES:
            with file.changing() as calibration:
                calibration.stock[kind] = [*kept, fidelity.head]
        return fidelity
    if not kept:
        run.progress("measuring the stock engine's error, once for this target")
        requests = [Request(0, each.prompt, len(each.tokens)) for each in head]
        with _serving(run, [Head.first(target)]) as stock:
            [block] = run.scenario.send_each(stock, requests, is_traced=True, at_once=traffic.RAGGED_AT_ONCE).values()
        with file.changing() as calibration:
            calibration.stock[kind] = [teacher.as_bound(teacher.deviation(block.requests))]
    return teacher.compare(head, candidate, file.read().stock_on(kind))


def start_noise(run: LadderRun) -> tuple[float, int]:
    """Return the fraction of a gain that luck at start-up stays within, and the number of starts that show it."""
    sides, usual = run.start_sides(), run.target.hardware.start_noise or _USUAL_ON_A_CPU
    file = file_for(run, sides)
    groups = file.read().starts
    if sides.earlier_pace:
        more = [[sides.earlier_pace, pace.of_a_pair(run.scenario, run.target, sides)]]
        # That took no further start, but the submission had a part in it, and must not hold up later runs.
        groups += more if luck.start_noise(groups + more, usual) < run.target.slowdown_bound else _time_twins(run)
    elif not groups:
        groups = _time_twins(run)
    if groups != file.read().starts:
        with file.changing() as calibration:
            calibration.starts = groups
    return luck.start_noise(groups, usual), sum(map(len, groups))


def wants_more_starts(run: LadderRun, sides: Sides) -> bool:
    return luck.comparisons(file_for(run, sides).read().starts) < luck.COMPARISONS


def head_with_gains(run: LadderRun, file: CalibrationFile) -> Head:
    """Return the head with the gains of all its kernels. A file that was written by hand, or long ago, lacks some."""
    head = run.head_or_first
    gains = list(head.gains)
    for count in range(len(gains) + 1, len(head.kernels) + 1):
        key = digest([head.kernels[:count], [each.label for each in traffic.guards(run.target)]])
        if key not in file.read().gains:
            run.progress(f"timing the baseline's kernel {count} of {len(head.kernels)}, once for this baseline")
            heads = [head.holding(count - 1), head.holding(count)]
            with _serving(run, heads) as pair, monitor.monitored(run.device, children=4):
                found = estimate_gains(run.scenario, run.target, *pair)
            with file.changing() as calibration:
                calibration.gains[key] = found
        gains.append(file.read().gains[key])
    return head.model_copy(update={"gains": tuple(gains)})


def _time_twins(run: LadderRun) -> list[list[luck.Pace]]:
    """Start the head several times, as many at once as fit, and time each group."""
    size, groups = min(max(run.most_engines - 2, 2), luck.COMPARISONS + 1), list[list[luck.Pace]]()
    deadline = run.scenario.clock() + _STARTING_SECONDS[run.device]
    while luck.comparisons(groups) < luck.COMPARISONS and not (groups and run.scenario.clock() > deadline):
        run.progress("measuring luck at start-up, once for this target")
        with _serving(run, [run.head_or_first] * size) as twins, monitor.monitored(run.device, children=size + 2):
            groups.append(pace.measure(run.scenario, run.target, twins))
    return groups


@contextmanager
def _serving(run: LadderRun, heads: Sequence[Head]) -> Iterator[list[Side]]:
    """Serve each head in an engine of its own. If they do not fit beside the two sides, those are ended."""
    if len(heads) + 2 > run.most_engines:
        run.end_sides()
    with ExitStack() as stack:
        sides = run.start_heads(heads)
        for side in sides:
            stack.enter_context(closing(side.child))
        yield sides
