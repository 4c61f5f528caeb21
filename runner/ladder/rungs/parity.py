"""It matches an independent high-precision reference on the shapes that the target serves."""

from runner.ladder.context import Climb
from runner.results.evidence import Outcome


def run(climb: Climb) -> Outcome:
    reference = "the author's own reference" if climb.manifest.reference else "the float64 reference"
    ranks = f", on {climb.target.ranks} ranks joined by gloo" * (climb.target.ranks > 1)
    return climb.candidate.check(climb.planner.parity(), f"It matches {reference} in {{count}} served case{{s}}{ranks}")
