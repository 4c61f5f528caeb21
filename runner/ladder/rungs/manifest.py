"""Checks the manifest against the target, before any submitted code runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kernels.manifest import MANIFEST, ManifestError
from runner.ladder.rung import RungSpec
from runner.results.evidence import Outcome, Status, Table
from runner.system.errors import Failure, Rejection

if TYPE_CHECKING:
    from runner.ladder.context import LadderRun


def require_served(run: LadderRun) -> None:
    try:
        run.manifest.check_serves(run.target)
    except ManifestError as error:
        raise Rejection(Failure(problem=str(error), where=MANIFEST)) from None


def evaluate(run: LadderRun) -> Outcome:
    require_served(run)
    served, covered = run.manifest.spec.served(run.target), run.manifest.covered(run.target)
    rows = [
        [shape.seat, shape.label, f"{shape.calls:,}", "this kernel" if shape in covered else "the baseline"]
        for shape in served
    ]
    summary = f"The envelope covers {len(covered)} of the {len(served)} shapes that {run.target.name} serves"
    if run.manifest.reference:
        summary = f"The author supplied the reference. Shapes covered: {len(covered)} of {len(served)}"
    return Outcome(
        status=Status.PASS,
        summary=summary + ("." if covered == served else "; the rest stay with the baseline."),
        tables=[Table(title="Served shapes", columns=["Seat", "Shape", "Calls in a block", "Goes to"], rows=rows)],
    )


RUNG = RungSpec(
    position=100,
    description="It parses, the claim is complete and possible, and the envelope covers a shape that is served.",
    evaluate=evaluate,
    cause="claim",
    article="verification",
)
