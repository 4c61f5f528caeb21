"""Times the head and the candidate end to end in the engine. This is the only rung that accepts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kernels import traffic
from runner.ladder.rung import RungSpec
from runner.results.evidence import Outcome, Table
from runner.results.verdict import pool_so_far, score

if TYPE_CHECKING:
    from runner.ladder.context import LadderRun


def evaluate(run: LadderRun) -> Outcome:
    from runner.benchmark.serving import ServingBenchmark, plan
    from runner.hardware import monitor
    from runner.ladder import calibration

    target, file = run.target, calibration.file_for(run, run.start_sides())
    start_noise, starts = calibration.start_noise(run)
    is_speedup = run.manifest.claim.kind == "speedup"
    head = calibration.head_with_gains(run, file)
    sides = run.start_sides()
    pool = pool_so_far(run.served_before, sides.engine, run.environment)
    timings = plan(head, is_speedup=is_speedup, start_noise=start_noise, pool=pool)
    benchmark = ServingBenchmark(target, run.scenario, timings)
    while True:
        with monitor.monitored(run.device, children=2) as log:
            if not benchmark.sample(sides.head, sides.candidate):
                replay = None if benchmark.has_failed else benchmark.replay(sides.head, sides.candidate)
                break
        run.end_sides()
        sides = run.start_sides()
    run.progress("checking the served tokens")
    fidelity = calibration.check_fidelity(run, sides, "serving", *benchmark.draw_checks())
    workloads = benchmark.workloads
    by_label = {each.label: each for each in workloads}
    window = f"after {target.window_seconds:,} s, " * bool(target.window_seconds)
    rows = [
        ["Engine", sides.description],
        ["Stopping", f"{window}at a clear answer, or after {target.sampling_seconds:,} s of sampling for one"],
        ["Luck at start-up", f"±{start_noise:.2%} in one start of the sides, from {starts} starts on such a machine"],
        ["Starts of the sides", str(max(len(each.starts) for each in workloads))],
        ["Timed requests, drawn afterwards", str(fidelity)],
    ]
    return score(workloads, replay).model_copy(
        update={
            "engine": sides.engine,
            "sweep": [by_label[each.label] for each in traffic.sweep(target) if len(workloads) > 1],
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
