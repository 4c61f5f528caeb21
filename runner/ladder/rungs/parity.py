"""It matches an independent high-precision reference on the shapes that the target serves."""

from runner.ladder.context import LadderRun
from runner.results.evidence import Outcome


def evaluate(run: LadderRun) -> Outcome:
    reference = "the author's own reference" if run.manifest.reference else "the float64 reference"
    ranks = f", on {run.target.ranks} ranks joined by gloo" * (run.target.ranks > 1)
    return run.candidate.check_cases(
        run.planner.parity(), f"It matches {reference} in {{count}} served case{{s}}{ranks}"
    )
