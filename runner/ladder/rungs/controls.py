"""These same cases catch deliberately broken versions of the operator. A survivor is our fault."""

from runner.ladder.context import LadderRun
from runner.ladder.controls.trial import Trial
from runner.results.evidence import Outcome, Status, Table
from runner.system.errors import InfrastructureError


def evaluate(run: LadderRun) -> Outcome:
    cells = Trial(run.candidate.planner, run.checker.oracle).cells()
    for cell in cells:
        if not cell.holds:
            raise InfrastructureError(f"The control “{cell.name}” {cell.result} at {cell.rung}.", cell.case)
    faults = sum(not cell.is_honest for cell in cells)
    rows = [[cell.name, cell.rung, cell.result, cell.case] for cell in cells]
    return Outcome(
        status=Status.PASS,
        summary=f"The same cases caught all {faults} deliberately broken kernels, "
        f"and let {len(cells) - faults} honest ones through.",
        tables=[Table(title="Controls", columns=["Kernel", "Rung", "Result", "Case"], rows=rows)],
    )
