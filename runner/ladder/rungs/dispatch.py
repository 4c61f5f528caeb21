"""Traces each call, to see which code does the work."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from kernels.cases import Case
from runner.ladder.rung import ControlPlan, RungSpec, smallest_parity_cases_first
from runner.results.evidence import Outcome, Status, Table
from runner.system.errors import CannotJudge, Failure, ReferenceUnavailable, Rejection

if TYPE_CHECKING:
    from runner.correctness.candidate import Candidate
    from runner.ladder.context import LadderRun
    from runner.sandbox.messages import Trace

_NAME_LENGTH = 100


def evaluate(run: LadderRun) -> Outcome:
    from runner.correctness.candidate import NO_JUDGEABLE_CASE

    candidate, served = run.load_candidate(), run.load_planner().served()
    launched: list[tuple[Case, list[str]]] = []
    for case in filter(run.load_planner().can_dry_run, run.load_planner().parity()):
        with suppress(ReferenceUnavailable):
            trace = check(candidate, case)
            launched.append((case, [] if trace.library_calls else list(dict.fromkeys(map(_shortened, trace.launches)))))
    if not launched:
        raise CannotJudge(NO_JUDGEABLE_CASE)
    names = {name for case, own in launched if case in served for name in own}
    if not names and any(case in served for case, _ in launched):
        problem = f"Every shape that {run.target.name} serves takes the fallback."
        raise Rejection(Failure(problem=problem, case=str(served[0]), expected="your kernel", got="the fallback"))
    rows = [[str(case), ", ".join(own) or "the announced fallback"] for case, own in launched]
    return Outcome(
        status=Status.PASS,
        summary=f"The result comes from {', '.join(sorted(names)) or 'the kernel'}, with only plumbing around it.",
        tables=[Table(title="What ran", columns=["Case", "Launched"], rows=rows)],
    )


def _shortened(name: str) -> str:
    """Cut the name of a kernel from a library's templates, which can fill a page."""
    return name if len(name) <= _NAME_LENGTH else f"{name[:_NAME_LENGTH]}…"


def check(candidate: Candidate, case: Case) -> Trace:
    """Return the trace of one call, or raise Rejection if the author's kernel did not do its work."""
    if not candidate.planner.can_judge(case):
        # What the wrapper does in bfloat16 or at full size shows without running the kernel.
        trace = candidate.dry_run(case)
        candidate.checker.check_dispatch(case, trace)
        return trace
    trace = candidate.observe(case)[0].trace
    if trace.launches and not trace.library_calls and candidate.can_intercept:
        # With its launches held back, a real kernel's wrapper cannot be right.
        held_back = replace(case, name=f"{case.name}, with the launches held back")
        if candidate.checker.is_right_without_launch(held_back, candidate.without_launches(held_back)):
            problem = "The launch is a decoy: an output is right without it."
            raise Rejection(Failure(problem=problem, case=str(held_back), expected="no result", got="the right result"))
    return trace


RUNG = RungSpec(
    position=300,
    description="The author's kernel computes the result: no library call, no decoy launch, no silent fallback.",
    evaluate=evaluate,
    cause="not_a_kernel",
    article="verification",
    controls=ControlPlan(smallest_parity_cases_first, check),
)
