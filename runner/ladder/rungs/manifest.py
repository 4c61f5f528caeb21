"""It parses, the claim is complete and possible, and the envelope covers shapes that the target serves."""

from kernels.manifest import MANIFEST, ManifestError
from runner.ladder.context import LadderRun
from runner.results.evidence import Outcome, Status, Table
from runner.system.errors import Failure, Rejection


def evaluate(run: LadderRun) -> Outcome:
    try:
        run.manifest.check_serves(run.target)
    except ManifestError as error:
        raise Rejection(Failure(problem=str(error), where=MANIFEST)) from None
    served, covered = run.manifest.spec.served(run.target), run.manifest.covered(run.target)
    rows = [
        [shape.seat, shape.label, f"{shape.calls:,}", "this kernel" if shape in covered else "the head"]
        for shape in served
    ]
    summary = f"The envelope covers {len(covered)} of the {len(served)} shapes that {run.target.name} serves"
    if run.manifest.reference:
        summary = f"The author supplied the reference. Shapes covered: {len(covered)} of {len(served)}"
    return Outcome(
        status=Status.PASS,
        summary=summary + ("." if covered == served else "; the rest stay with the head."),
        tables=[Table(title="Served shapes", columns=["Seat", "Shape", "Calls in a block", "Goes to"], rows=rows)],
    )
