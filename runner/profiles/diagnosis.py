"""Says whether a step breakdown shows a kernel problem, in the words that the page and the command share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from runner.results.breakdown import OperatorShare, Phase, StepBreakdown

SOURCES = {
    "survey": "a survey of the baseline",
    "kineto": "a PyTorch trace",
    "nsys": "an nsys report",
    "ncu": "an ncu report",
}
METHODS = {"removal": "by removal", "doubling": "by doubling", "profile": "read from a profile, not f"}


@dataclass(frozen=True)
class Diagnosis:
    word: Literal["Yes", "No", "Unknown"]
    reason: str


def is_kernel_problem(phases: Iterable[Phase]) -> Diagnosis:
    seconds = [phase.seconds for phase in phases]
    wall = sum(sum(parts.values()) for parts in seconds)
    if not wall or not all("gaps" in parts for parts in seconds):
        return Diagnosis("Unknown", "There is no timeline, so gaps cannot be weighed against kernels.")
    kernels, gaps, transfers = (
        sum(parts.get(part, 0) for parts in seconds) / wall for part in ("kernels", "gaps", "transfers")
    )
    against = f"of the time, against {kernels:.1%}."
    if gaps > kernels:
        return Diagnosis("No", f"Gaps outweigh kernels: {gaps:.1%} {against}")
    if (waiting := 1 - kernels - transfers) > kernels:
        return Diagnosis("No", f"Gaps and host work together outweigh kernels: {waiting:.1%} {against}")
    if kernels < 0.5:
        return Diagnosis("No", f"Transfers, gaps and host work together outweigh kernels: {1 - kernels:.1%} {against}")
    return Diagnosis("Yes", f"Kernels hold {kernels:.1%} of the time, and gaps {gaps:.1%}.")


def by_ceiling(breakdown: StepBreakdown) -> list[OperatorShare]:
    return sorted(breakdown.operators, key=lambda operator: -operator.ceiling)


def source(breakdown: StepBreakdown) -> str:
    return SOURCES[breakdown.source] + (f" on {breakdown.device}" if breakdown.device else "")


def share_basis(breakdown: StepBreakdown) -> str:
    """Name the total of which the operators' shares are fractions."""
    return "the step" if breakdown.has_timeline else "summed kernel time"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"
