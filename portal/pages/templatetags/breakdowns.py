"""The filters and tags with which `breakdowns/breakdown.html` shows a step breakdown."""

from dataclasses import dataclass
from math import floor

from django import template
from django.urls import reverse
from django.utils.http import urlencode

from portal.core.terms import defined, term
from runner.profiles import diagnosis, naming
from runner.results.breakdown import PARTS, OperatorShare, Part, Phase, StepBreakdown

register = template.Library()

_PARTS = {
    "ingress": "New requests are taken in and queued.",
    "scheduling": "The batch is chosen, and cache blocks are assigned.",
    "metadata": "Positions, slots, lengths and block tables are built.",
    "transfers": "Inputs go to the device, and tokens come back.",
    "kernels": "The forward pass and sampling.",
    "gaps": "The device is idle, and no other part explains it.",
    "retirement": "Tokens are handed out, and finished requests free their blocks.",
}

register.filter("is_kernel_problem", diagnosis.is_kernel_problem)
register.filter("by_ceiling", diagnosis.by_ceiling)
register.filter("share_basis", diagnosis.share_basis)
register.filter("source", diagnosis.source)
register.filter("is_operator", naming.is_operator)
register.filter("duration", diagnosis.duration)


@dataclass(frozen=True)
class Slice:
    part: Part
    seconds: float | None
    fraction: float
    overlapped: float


@dataclass(frozen=True)
class PhaseSummary:
    wall: float
    per_step: float | None
    answer: diagnosis.Diagnosis
    slices: list[Slice]


@register.filter
def summary(phase: Phase) -> PhaseSummary:
    wall = sum(phase.seconds.values())
    slices = [
        Slice(part, phase.seconds.get(part), phase.seconds.get(part, 0) / (wall or 1), phase.overlapped.get(part, 0))
        for part in PARTS
    ]
    return PhaseSummary(wall, wall / phase.steps if phase.steps else None, diagnosis.is_kernel_problem([phase]), slices)


@register.filter
def part(name: str) -> str:
    """Show a part of a step, which explains itself as a term does."""
    return defined(name, _PARTS[name])


@register.filter
def method(row: OperatorShare) -> str:
    """Say how a share was found. Removal and doubling are terms, and explain themselves."""
    text = diagnosis.METHODS[row.method]
    return text if row.method == "profile" else term(row.method, text)


@register.filter
def scaled(value: float, exponent: int) -> float:
    return value * 10.0**exponent


@register.simple_tag
def claim_url(breakdown: StepBreakdown, row: OperatorShare, target_name: str | None = None) -> str:
    evidence = (
        f"In {diagnosis.source(breakdown)}, {row.operator} "
        f"holds {row.share.value:.1%} of {diagnosis.share_basis(breakdown)} ({method(row)})."
    )
    # A claim's share lies strictly between 0 and 1, and its speedup must not pass the roofline.
    share = min(max(round(row.share.value, 4), 0.0001), 0.999)
    query = {"operator": row.operator, "target": target_name, "share": share}
    if row.distance and (speedup := floor(row.distance * 100) / 100) > 1:
        query["local_speedup"] = speedup
        evidence += f" It is {row.distance:.2f}× from the roofline."
    query["evidence"] = evidence
    return f"{reverse('submit')}?{urlencode({name: str(value) for name, value in query.items() if value})}"
