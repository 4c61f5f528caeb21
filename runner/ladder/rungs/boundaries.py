"""Tries awkward sizes, strides and call orders, the case of every accepted fix, and then the search over sizes.

If the submission is itself a fix, its own case must also fail on the head.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from kernels.cases import Case
from kernels.fixes import FixCase
from kernels.planner import Planner
from kernels.size_budget import budget_for
from kernels.size_search import SizeSearch
from runner.ladder import fixes
from runner.ladder.rung import ControlPlan, RungSpec
from runner.results.evidence import Outcome, Status
from runner.system.errors import CannotJudge, Rejection

if TYPE_CHECKING:
    from kernels.contract import Contract
    from runner.ladder.context import LadderRun


def evaluate(run: LadderRun) -> Outcome:
    accepted = fixes.accepted_cases(run)
    try:
        outcome = _check_fix(run, accepted) if run.manifest.claim.kind == "fix" else _check(run, accepted)
    except Rejection as rejection:
        outcome = Outcome.rejected(rejection)
    return outcome.model_copy(update={"cases": [fix.digest for fix in accepted]})


def _check(run: LadderRun, accepted: list[FixCase]) -> Outcome:
    from runner.correctness import size_search

    candidate, oracle, planner = run.load_candidate(), run.load_checker().oracle, run.load_planner()
    problems = [(fix, fixes.why_unusable(run, fix)) for fix in accepted]
    brought = [fix.as_case(oracle.spec) for fix, problem in problems if not problem]
    summary = "It holds in {count} case{s} of awkward sizes, strides, call orders and limits"
    if judged := sum(planner.can_judge(case) and case.may_reach(planner.envelope) for case in brought):
        summary += f", {judged} of them from accepted fixes"
    outcome = candidate.check_cases(planner.boundaries(oracle.contract.edge_sizes(run.target), brought), summary)
    if outcome.status is Status.PASS:
        outcome = size_search.extend(outcome, candidate, SizeSearch(planner, budget_for(planner.device_limits)))
    left = [f"the case of the fix “{fix.name}”: {problem}" for fix, problem in problems if problem]
    return outcome.model_copy(update={"unjudged": [*outcome.unjudged, *left]})


def _check_fix(run: LadderRun, accepted: list[FixCase]) -> Outcome:
    update: dict[str, object] = {}
    found, tables = "The fix brings no case, so nothing shows that it fixes anything.", []
    if case := run.manifest.case:
        try:
            tables = [fixes.check_fixes_head(run, case)]
            found = "The fix's case fails on the baseline, and passes here."
        except CannotJudge as reason:  # The other cases can still reject.
            found, update = str(reason), {"status": Status.SKIPPED}
    outcome = _check(run, accepted)
    return outcome.model_copy(
        update=update | {"summary": f"{found} {outcome.summary}", "tables": [*tables, *outcome.tables]}
    )


def _control_cases(planner: Planner, contract: Contract) -> list[Case]:
    """Return the cases with one of each name before the second of any, so that most controls are caught early."""
    seen = Counter[str]()

    def occurrence(case: Case) -> int:
        seen[case.name] += 1
        return seen[case.name]

    return sorted(planner.boundaries(contract.edge_sizes(planner.target)), key=occurrence)


RUNG = RungSpec(
    position=500,
    description="It is right at the edges of its envelope and after other calls.",
    evaluate=evaluate,
    needs_contract=True,
    article="verification",
    controls=ControlPlan(_control_cases),
)
