"""Hard values are right, every output element is written, inputs and neighbouring memory are untouched."""

from runner.ladder.context import LadderRun
from runner.results.evidence import Outcome


def evaluate(run: LadderRun) -> Outcome:
    summary = "It is right in {count} case{s} of hard values, and touches only its output"
    candidate, oracle = run.candidate, run.checker.oracle
    outcome = candidate.check_cases(run.planner.numerics(oracle.contract.hard), summary)
    if memcheck := run.sanitizers.get("memcheck"):
        unjudged = memcheck.check(oracle, run.planner.sanitized(oracle.contract.edge_sizes(run.target)))
        summary = outcome.summary + " compute-sanitizer found no stray access." * (not unjudged)
        return outcome.model_copy(update={"summary": summary, "unjudged": [*outcome.unjudged, *unjudged]})
    return outcome
