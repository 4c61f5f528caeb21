"""Compares the kernel with the reference on the shapes that the target serves."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from kernels import cases
from runner.ladder.rung import ControlPlan, RungSpec, smallest_parity_cases_first
from runner.results.evidence import Outcome

if TYPE_CHECKING:
    from runner.ladder.context import LadderRun


def evaluate(run: LadderRun) -> Outcome:
    from runner.correctness import full_size

    reference = "the author's own reference" if run.manifest.reference else "the float64 reference"
    ranks = f", on {run.target.ranks} ranks joined by gloo" * (run.target.ranks > 1)
    candidate, planner = run.load_candidate(), run.load_planner()
    if planner.device_limits == cases.CPU and not (run.target.hardware.is_gpu or run.manifest.reference):
        candidate = replace(candidate, planner=replace(planner, device_limits=cases.CPU_TARGET))
    outcome = candidate.check_cases(planner.parity(), f"It matches {reference} in {{count}} served case{{s}}{ranks}")
    return full_size.extend(outcome, candidate, run.start_harnesses()[-1]) if run.manifest.reference else outcome


RUNG = RungSpec(
    position=400,
    description="It matches an independent high-precision reference on the shapes that the target serves.",
    evaluate=evaluate,
    article="verification",
    controls=ControlPlan(smallest_parity_cases_first),
)
