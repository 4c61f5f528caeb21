"""Checks an author's own operator once at each shape that the other checks had to cut down."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress

import torch

from kernels.cases import Case
from runner.correctness.candidate import OUT_OF_MEMORY, Candidate
from runner.correctness.custom_operator import CustomOperatorOracle, CustomOperatorPlanner
from runner.hardware.lock import exclusive_gpu
from runner.results.evidence import Outcome, Status, Table
from runner.sandbox.process import Child
from runner.system.errors import CallRaised, InfrastructureError, ReferenceUnavailable, Rejection

_TOO_LARGE = "it is too large for this runner"
_LEAST_ELEMENTS_A_SECOND = 10**7
"""A request gets the time to send the most elements at this rate."""


def extend(outcome: Outcome, candidate: Candidate, harness: Child) -> Outcome:
    """Add those shapes to the outcome of the smaller cases. One that the memory cannot hold is halved until it can."""
    planner, oracle = candidate.planner, candidate.checker.oracle
    assert isinstance(planner, CustomOperatorPlanner)
    assert isinstance(oracle, CustomOperatorOracle)
    rows, unjudged, whole = list[list[str]](), [], 0
    # An entry or a reference may make its weights on the host, as KernelBench's do, and then copy them.
    room = oracle.most_elements / _LEAST_ELEMENTS_A_SECOND, 8 * oracle.most_elements / 2**30
    for wanted in planner.too_large():
        with oracle.child.allowed(*room), harness.allowed(*room):
            case, result = _largest_that_runs(candidate, planner, oracle, harness, wanted)
        rows += [[str(case), result]] * bool(case)
        whole += case == wanted
        unjudged += [f"{wanted}, because {_TOO_LARGE if case else result}"] * (case != wanted)
    update: dict[str, object] = {"unjudged": [*outcome.unjudged, *unjudged]}
    if rows:
        update |= {"compared": outcome.compared + len(rows), "tables": [*outcome.tables, _table(rows)]}
        found = f"It matches in {len(rows)} large case{'s' * (len(rows) > 1)}, {whole} at the author's full size."
        if outcome.status is Status.PASS:
            update["summary"] = f"{outcome.summary} {found}"
        elif not any(map(planner.can_judge, planner.parity())):
            update |= {"summary": found, "status": Status.PASS}
    return outcome.model_copy(update=update)


def _largest_that_runs(
    candidate: Candidate, planner: CustomOperatorPlanner, oracle: CustomOperatorOracle, harness: Child, wanted: Case
) -> tuple[Case | None, str]:
    """Return the case that was checked with its result, or None with the cause."""
    case = planner.halved_until(wanted, oracle.fits)
    while case and not planner.can_dry_run(case):
        try:
            with exclusive_gpu() if oracle.device == "cuda" else nullcontext():
                oracle.prepare(case)  # The reference has given its memory back before the kernel takes any.
                return case, candidate.check_case(case)[0]
        except (CallRaised, torch.OutOfMemoryError) as error:
            if not OUT_OF_MEMORY.search(str(error)):
                raise
        except ReferenceUnavailable as error:
            if not OUT_OF_MEMORY.search(str(error)):
                return None, f"the author's reference cannot answer: {error}"
        finally:
            with suppress(Rejection, InfrastructureError):  # If a process is gone, the check has said why.
                oracle.release()
                harness.call("release")
        case = planner.halved(case)
    return None, _TOO_LARGE


def _table(rows: Sequence[list[str]]) -> Table:
    return Table(title="Large cases", columns=["Case", "Result"], rows=list(rows))
