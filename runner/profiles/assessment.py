"""Says what a profile shows, what it cannot, and which figures of a claim it supports, for the page and the command."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from math import floor
from typing import Any, Literal

from runner.profiles import assignments, coverage, diagnosis, naming
from runner.results.breakdown import OperatorShare, StepBreakdown
from runner.results.ceiling import Interval

_MUCH_UNMATCHED = 0.2
_SHARES = (0.0001, 0.99)
"""A share outside these says nothing that a claim could use."""


@dataclass(frozen=True)
class ClaimFigures:
    """What a profile can put in a claim. A figure that it does not support is None."""

    operator: str
    share: float | None
    local_speedup: float | None
    evidence: str


@dataclass(frozen=True)
class Assessment:
    breakdown: StepBreakdown
    """The breakdown, with people's assignments."""
    why_no_share: str
    graphs_hide_kernels: bool

    @property
    def share_of(self) -> Literal["step", "kernel_time"] | None:
        """The total of which the profile gives shares. A share of kernel time is an upper bound of one of the step."""
        if self.why_no_share:
            return None
        return "step" if self.breakdown.has_timeline and not self._has_stalled else "kernel_time"

    @property
    def basis(self) -> str:
        return {"step": "the step", "kernel_time": "kernel time", None: "this file's kernel time"}[self.share_of]

    @cached_property
    def rows(self) -> list[OperatorShare]:
        """The operators and families, the most promising first, each with its fraction of `basis`."""
        total = 1 if self.share_of == "step" else self.breakdown.busy_fraction or 1
        rows = [row.model_copy(update={"share": _over(row.share, total)}) for row in self.breakdown.operators]
        return sorted(rows, key=lambda row: -(row.ceiling if self.share_of else row.share.value))

    @cached_property
    def unmatched(self) -> dict[str | None, float]:
        """The fractions of kernel time that no operator has, by family and the largest first. None is no family."""
        parts = sorted(self.breakdown.us_by_operator.items(), key=lambda part: -part[1])
        total = self.breakdown.working_us
        return {label: us / total for label, us in parts if us and not naming.is_operator(label)}

    @property
    def unmatched_fraction(self) -> float:
        return min(sum(self.unmatched.values()), 1)

    @property
    def is_much_unmatched(self) -> bool:
        return self.unmatched_fraction >= _MUCH_UNMATCHED

    @property
    def unmatched_summary(self) -> str:
        return f"{self.unmatched_fraction:.1%} of the kernel time is unmatched to an operator."

    @property
    def diagnosis(self) -> diagnosis.Diagnosis:
        if self.graphs_hide_kernels:
            return diagnosis.Diagnosis("Unknown", "Kernels that nsys did not record would look like gaps.")
        found = diagnosis.is_kernel_problem(self.breakdown.phases)
        if self.share_of == "kernel_time" and self.breakdown.has_timeline:
            return diagnosis.Diagnosis("Unknown", f"{found.reason} Most of it is one stall, so record more steps.")
        return found

    @property
    def shows(self) -> str:
        breakdown = self.breakdown
        if self.share_of and breakdown.has_timeline:
            return self.diagnosis.reason
        count, calls = len(breakdown.kernels), sum(kernel.calls for kernel in breakdown.kernels)
        text = (
            f"{count:,} kernel{'s' * (count != 1)} took {diagnosis.duration(breakdown.working_us / 1e6)} "
            f"in {calls:,} launch{'es' * (calls != 1)}."
        )
        if count and (distance := (largest := breakdown.kernels_by_work[0]).distance):
            subject = "The largest" if count > 1 else "It"
            text += f" {subject} reaches {1 / distance:.1%} of the GPU's peak for {largest.bound}."
        return text

    @property
    def cannot_show(self) -> str:
        if not self.share_of:
            return f"Any operator's share of a step, f. {self.why_no_share}"
        if self.share_of == "step":
            return "What launches cost the host. Where they hold the step up, f can be many times an operator's share."
        idle = (
            f"The usual idle time: one gap is {self._longest_gap:.0%} of the profile."
            if self._has_stalled
            else "Idle time: it has no timeline."
        )
        return f"{idle} So a share of kernel time is only an upper bound of f, unless launches hold the step up."

    @property
    def summary(self) -> str:
        """A line for a list of profiles."""
        warnings = ["It cannot give a share."] * (not self.share_of) + [self.unmatched_summary] * self.is_much_unmatched
        return " ".join([self.shows, *warnings])

    @property
    def claims(self) -> list[ClaimFigures]:
        return [self.claim(row) for row in self.rows if naming.is_operator(row.operator)]

    def claim(self, row: OperatorShare, member: str = "") -> ClaimFigures:
        """Return the figures for a claim on a row's operator or, if the row is a family, on this member of it."""
        subject = f"{row.operator} kernels hold" if member else f"{row.operator} holds"
        share, speedup = None, None
        evidence = [f"In {diagnosis.source(self.breakdown)}, {subject} {row.share.value:.1%} of {self.basis}."]
        if not self.share_of:
            evidence.append(f"The file gives no f. {self.why_no_share}")
        elif member:
            evidence.append(f"Their names do not tell how much of that is {member}, so the file gives no f.")
        elif _SHARES[0] <= row.share.value <= _SHARES[1]:
            share = round(row.share.value, 4)
            is_bound = self.share_of == "kernel_time"
            evidence.append(
                "That leaves out idle time, so f is an upper bound."
                if is_bound
                else "That is time on the device, without what launches cost the host."
            )
        # The distance of several kernels together says nothing about some of them.
        if row.distance and (not member or self._is_one_kernel(row)) and (most := floor(row.distance * 100) / 100) > 1:
            speedup = most
            evidence.append(f"s is an upper bound: the distance to the GPU's peak for {row.bound}, at the same work.")
        if member:
            evidence.append(f"That {member} is among them is the author's word.")
        elif self.is_much_unmatched:
            evidence.append(f"{self.unmatched_summary} Some of it may belong to {row.operator}.")
        if row.is_assigned:
            evidence.append("A person's assignment of kernels changed these figures.")
        return ClaimFigures(member or row.operator, share, speedup, " ".join(evidence))

    def as_json(self) -> dict[str, Any]:
        return self.breakdown.model_dump(mode="json") | {
            "share_of": self.share_of,
            "why_no_share": self.why_no_share or None,
            "graphs_hide_kernels": self.graphs_hide_kernels,
            "unmatched_fraction": round(self.unmatched_fraction, 6),
            "claims": [asdict(claim) for claim in self.claims],
        }

    def _is_one_kernel(self, row: OperatorShare) -> bool:
        return sum(kernel.operator == row.operator for kernel in self.breakdown.kernels) == 1

    @property
    def _longest_gap(self) -> float:
        return self.breakdown.longest_gap_us / 1e6 / self.breakdown.seconds

    @property
    def _has_stalled(self) -> bool:
        return self._longest_gap > 0.5


def assess(breakdown: StepBreakdown, assigned: Mapping[int, str] | None = None) -> Assessment:
    """Assess a profile. Assignments move time between operators, and cannot make up for what the file lacks."""
    return Assessment(
        assignments.apply(breakdown, assigned) if assigned else breakdown,
        coverage.why_no_share(breakdown),
        coverage.graphs_hide_kernels(breakdown),
    )


def _over(share: Interval, total: float) -> Interval:
    return Interval(*(min(part / total, 1) for part in (share.value, share.low, share.high)))
