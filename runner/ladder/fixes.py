"""Checks the cases that fixes bring: the submission's own, and those of fixes that were accepted."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from kernels.cases import Case
from kernels.fixes import FixCase
from kernels.manifest import MANIFEST
from kernels.spec import ORDINARY
from runner.results.evidence import Table
from runner.system.errors import CannotJudge, Failure, InfrastructureError, Rejection

if TYPE_CHECKING:
    from runner.ladder.context import LadderRun


def accepted_cases(run: LadderRun) -> list[FixCase]:
    head, operator = run.head_or_first, run.manifest.operator
    seated = [each.manifest.case for each in head.parts if each.manifest.operator == operator]
    return list({each.digest: each for each in (*seated, *head.cases.get(operator, ())) if each}.values())


def why_unusable(run: LadderRun, fix: FixCase) -> str:
    """Say why the contract cannot judge a case, or return "". A case that right code fails would reject everyone."""
    oracle = run.load_checker().oracle
    contract, names = oracle.contract, [ORDINARY, *oracle.contract.edge_sizes(run.target), *oracle.contract.hard]
    names += contract.domain.distributions
    if problems := fix.problems(oracle.spec):
        return "; ".join(f"{key}: {problem}" for key, problem in problems.items())
    if fix.values not in names:
        return f"values is one of: {'; '.join(names)}"
    case = fix.as_case(oracle.spec)
    try:
        for kernel in (contract.plain, *contract.honest.values()) if run.load_planner().can_judge(case) else ():
            run.load_checker().check_values(case, oracle.outputs(kernel, case))
    except Rejection as rejection:
        return f"right code fails it too: {rejection}"
    except (ArithmeticError, LookupError, ValueError, RuntimeError) as error:
        return f"it has no sound answer: {error}"
    return ""


def check_fixes_head(run: LadderRun, fix: FixCase) -> Table:
    """Raise Rejection unless the candidate is right on the case and the head's kernel is not."""
    case = fix.as_case(run.manifest.spec)
    if problem := why_unusable(run, fix):
        raise Rejection(Failure(problem=f"The fix's case cannot be used: {problem}", case=str(case), where=MANIFEST))
    if not run.load_planner().can_judge(case):
        raise CannotJudge(f"The fix's case is out of this runner's reach: {case}.")
    result, _ = run.load_candidate().check_case(case)
    run.progress("trying the fix's case on the baseline")
    failure = _failure_on_head(run, case)
    shown = " ".join(
        [failure.problem, *(f"{label}: {fact}." for label, fact in failure.facts.items() if label != "Case")]
    )
    return Table(
        title=f"The fix's case: {case}",
        columns=["Kernel", "Result"],
        rows=[["The baseline's", shown], ["This one", result]],
    )


def _failure_on_head(run: LadderRun, case: Case) -> Failure:
    head = run.head_or_first
    seated = [each for each in head.parts if each.manifest.operator == run.manifest.operator]
    # As in the engine, a call goes to the last kernel that covers its sizes.
    kernel = next((each for each in reversed(seated) if each.manifest.envelope.covers(case.dims, case.dtype)), None)
    if kernel is None:
        raise _nothing_to_fix(case, f"no kernel in {head.name} takes this call, which is left to PyTorch")
    if not case.is_inside(kernel.manifest.envelope):
        raise _nothing_to_fix(case, f"the kernel in {head.name} is never given this layout")
    with closing(replace(run, submission=kernel, cache=None, head=None)) as theirs:
        try:
            candidate = theirs.load_candidate()
        except Rejection as rejection:
            raise InfrastructureError(
                f"The baseline's kernel does not load here: {rejection}", rejection.failure.detail
            ) from None
        try:
            result, _ = candidate.check_case(case)
        except Rejection as rejection:
            if "out of memory" in rejection.failure.model_dump_json():  # Only CUDA's or torch's message says so.
                raise InfrastructureError("There is too little memory to try the case on the baseline.") from None
            return rejection.failure
    raise _nothing_to_fix(case, f"the kernel in {head.name} is {result}")


def _nothing_to_fix(case: Case, why: str) -> Rejection:
    problem = f"The fix's case does not fail on the baseline: {why}."
    return Rejection(
        Failure(problem=problem, case=str(case), where=MANIFEST, expected="a failure on the baseline", got="none")
    )
