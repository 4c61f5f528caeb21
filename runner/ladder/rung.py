"""The declaration that a rung's module makes of itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kernels.cases import Case
from kernels.planner import Planner
from runner.results.evidence import Outcome

if TYPE_CHECKING:
    from kernels.contract import Contract
    from runner.correctness.candidate import Candidate
    from runner.ladder.context import LadderRun


@dataclass(frozen=True)
class ControlPlan:
    """Says how to try the controls, the deliberately broken kernels, that name a rung as the one to catch them."""

    cases: Callable[[Planner, Contract], list[Case]]
    check: Callable[[Candidate, Case], object] = lambda candidate, case: candidate.check_case(case)
    """Raises Rejection if the candidate fails the case."""
    tries_honest_kernels: bool = True
    """If set, `headroom controls` also requires every honest kernel to pass all these cases."""


@dataclass(frozen=True)
class RungSpec:
    """Everything that the runner and the portal know about a rung. Its name is that of its module."""

    position: int
    """Rungs run from the lowest to the highest. Leave gaps, for later rungs."""
    description: str
    """A sentence that says when the rung passes."""
    evaluate: Callable[[LadderRun], Outcome] | None
    """Judges a run, or raises one of `runner.system.errors`. None if every engine has a function of its own."""
    is_timed: bool = False
    """A timed rung depends on the head, and is repeated when the head moves. Timed rungs come after all others."""
    needs_contract: bool = False
    """For a patch, such a rung runs on the functions that the engine's definition names. With none it is waived."""
    cause: str = "wrong"
    """The `portal.rejections.models.Cause` of a failure, unless its timings point to a better one."""
    article: str = ""
    """The slug of the article that explains a failure, in a section that is headed with the rung's name."""
    controls: ControlPlan | None = None


def smallest_parity_cases_first(planner: Planner, contract: Contract) -> list[Case]:
    """Return the served cases in order of size, so that a control is caught as cheaply as possible."""
    return sorted(planner.parity(), key=lambda case: planner.spec.elements(case.dims))
