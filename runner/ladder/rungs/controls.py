"""Runs deliberately broken kernels through the same cases. One that survives is Headroom's fault, not the author's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.ladder.rung import RungSpec
from runner.results.evidence import Outcome, Status, Table
from runner.system.errors import InfrastructureError

if TYPE_CHECKING:
    from runner.ladder.context import LadderRun


def evaluate(run: LadderRun) -> Outcome:
    from runner.ladder.controls.trial import ControlTrial

    cells = ControlTrial(run.load_candidate().planner, run.load_checker().oracle).cells()
    for cell in cells:
        if not cell.holds:
            raise InfrastructureError(f"The control “{cell.name}” {cell.result} at {cell.rung}.", cell.case)
    faults = sum(not cell.is_honest for cell in cells)
    rows = [[cell.name, cell.rung, cell.result, cell.case] for cell in cells]
    return Outcome(
        status=Status.PASS,
        summary=f"The same cases caught all {faults} deliberately broken kernels, "
        f"and let {len(cells) - faults} honest ones through.",
        tables=[Table(title="Controls", columns=["Kernel", "Check", "Result", "Case"], rows=rows)],
    )


RUNG = RungSpec(
    position=800,
    description="The same cases catch deliberately broken versions of the operator, and let honest ones through.",
    evaluate=evaluate,
    article="verification",
)
