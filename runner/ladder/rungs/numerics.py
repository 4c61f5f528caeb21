"""Hard values are right, every output element is written, inputs and neighbouring memory are untouched."""

from runner.ladder.context import Climb
from runner.results.evidence import Outcome


def run(climb: Climb) -> Outcome:
    summary = "It is right in {count} case{s} of hard values, and touches only its output"
    candidate, oracle = climb.candidate, climb.judge.oracle
    outcome = candidate.check(climb.planner.numerics(oracle.contract.hard), summary)
    if memcheck := climb.sanitizers.get("memcheck"):
        unjudged = memcheck.check(oracle, climb.planner.sanitized(oracle.contract.edge_sizes(climb.target)))
        summary = outcome.summary + " compute-sanitizer found no stray access." * (not unjudged)
        return outcome.model_copy(update={"summary": summary, "unjudged": [*outcome.unjudged, *unjudged]})
    return outcome
