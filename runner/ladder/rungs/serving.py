"""Times the head and the candidate end to end in the engine. This is the only rung that accepts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.ladder.rung import RungSpec
from runner.results.evidence import Outcome, Status, Table
from runner.results.verdict import score

if TYPE_CHECKING:
    from runner.ladder.context import LadderRun


def evaluate(run: LadderRun) -> Outcome:
    from runner.benchmark.serving import ServingBenchmark
    from runner.hardware import monitor

    sides, target = run.start_sides(), run.target
    benchmark = ServingBenchmark(target, run.scenario, sides.head, sides.candidate)
    with monitor.monitored(run.device, children=2) as log:
        workloads = benchmark.workloads(run.required_gain)
        # A kernel that gains nothing is not worth the rest. One that fails a guard gets the sweep, which shows where.
        sweep = [] if score(workloads[:1]).status is Status.FAIL else benchmark.sweep(workloads)
        replay = None if score(workloads).status is Status.FAIL else benchmark.replay()
    run.progress("checking the served tokens")
    fidelity = sides.load_teacher().compare(benchmark.checked[sides.head], benchmark.checked[sides.candidate])
    rows = [
        ["Engine", sides.description],
        ["Stopping", f"after {target.window_seconds:,} s" if target.window_seconds else "once the answer was clear"],
        ["Timed requests, drawn afterwards", str(fidelity)],
    ]
    return score(workloads, replay).model_copy(
        update={
            "engine": sides.engine,
            "sweep": sweep,
            "host_busy": benchmark.host_busy,
            "tables": [Table(title="The run", columns=["", "Found"], rows=rows), *log.tables],
            "samples": log.samples,
        }
    )


RUNG = RungSpec(
    position=1100,
    description="Requests keep fidelity, the latency bars hold, no guard regresses, and the gain clears the margin.",
    evaluate=evaluate,
    is_timed=True,
    cause="in_the_model",
    article="measuring",
)
