"""It is right at the edges of its envelope; outside it, it raises or is right; earlier calls change nothing.

It is also right on the case of every accepted fix. If it is a fix itself, its own case fails on the head.
"""

from kernels.fixes import FixCase
from runner.ladder import fixes
from runner.ladder.context import LadderRun
from runner.results.evidence import Outcome, Status
from runner.system.errors import CannotJudge, Rejection


def evaluate(run: LadderRun) -> Outcome:
    accepted = fixes.accepted(run)
    try:
        outcome = _as_a_fix(run, accepted) if run.manifest.claim.kind == "fix" else _check(run, accepted)
    except Rejection as rejection:
        outcome = Outcome(status=Status.FAIL, summary=str(rejection), failure=rejection.failure)
    return outcome.model_copy(update={"cases": [fix.digest for fix in accepted]})


def _check(run: LadderRun, accepted: list[FixCase]) -> Outcome:
    candidate, oracle = run.candidate, run.checker.oracle
    flaws = [(fix, fixes.flaw(run, fix)) for fix in accepted]
    brought = [fix.as_case(oracle.spec) for fix, flaw in flaws if not flaw]
    summary = "It holds in {count} case{s} of awkward sizes, strides, call orders and limits"
    if judged := sum(map(run.planner.judges, brought)):
        summary += f", {judged} of them from accepted fixes"
    outcome = candidate.check_cases(run.planner.boundaries(oracle.contract.edge_sizes(run.target), brought), summary)
    left = [f"the case of the fix “{fix.name}”: {flaw}" for fix, flaw in flaws if flaw]
    return outcome.model_copy(update={"unjudged": [*outcome.unjudged, *left]})


def _as_a_fix(run: LadderRun, accepted: list[FixCase]) -> Outcome:
    update: dict[str, object] = {}
    found, tables = "The fix brings no case, so nothing shows that it fixes anything.", []
    if case := run.manifest.case:
        try:
            found, tables = "The fix's case fails on the head, and passes here.", [fixes.demonstrate(run, case)]
        except CannotJudge as reason:  # The other cases can still reject.
            found, update = str(reason), {"status": Status.SKIPPED}
    outcome = _check(run, accepted)
    return outcome.model_copy(
        update=update | {"summary": f"{found} {outcome.summary}", "tables": [*tables, *outcome.tables]}
    )
