"""Tries hard values, searches the operator's domain and, on a GPU, runs compute-sanitizer's memcheck."""

from __future__ import annotations

from typing import TYPE_CHECKING

from runner.ladder.rung import ControlPlan, RungSpec
from runner.results.evidence import Outcome

if TYPE_CHECKING:
    from kernels.cases import Case
    from kernels.contract import Contract
    from kernels.planner import Planner
    from runner.ladder.context import LadderRun


def evaluate(run: LadderRun) -> Outcome:
    summary = "It is right in {count} case{s} of hard values, and touches only its output"
    candidate, oracle = run.load_candidate(), run.load_checker().oracle
    outcome = candidate.check_cases(_cases(run.load_planner(), oracle.contract), summary)
    if memcheck := run.start_sanitizers().get("memcheck"):
        unjudged = memcheck.check(oracle, run.load_planner().sanitized(oracle.contract.edge_sizes(run.target)))
        summary = outcome.summary + " compute-sanitizer found no stray access." * (not unjudged)
        return outcome.model_copy(update={"summary": summary, "unjudged": [*outcome.unjudged, *unjudged]})
    return outcome


def _cases(planner: Planner, contract: Contract) -> list[Case]:
    from kernels import value_search

    return [*planner.numerics(contract.hard), *value_search.plan(planner, contract.domain)]


RUNG = RungSpec(
    position=600,
    description="Hard values are right, every output element is written, and no other memory is touched.",
    evaluate=evaluate,
    needs_contract=True,
    article="verification",
    controls=ControlPlan(_cases),
)
