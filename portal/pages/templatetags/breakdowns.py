"""What `breakdowns/breakdown.html` shows of an account."""

from dataclasses import dataclass
from math import floor

from django import template
from django.urls import reverse
from django.utils.http import urlencode

from kernels import operators
from runner.profiles import answer
from runner.results.breakdown import PARTS, OperatorShare, Part, Phase, StepBreakdown

register = template.Library()

register.filter("is_kernel_problem", answer.is_kernel_problem)
register.filter("ranked", answer.ranked)
register.filter("whole", answer.whole)
register.filter("duration", answer.duration)


@dataclass(frozen=True)
class Slice:
    part: Part
    seconds: float | None
    fraction: float
    overlapped: float


@dataclass(frozen=True)
class Breakdown:
    wall: float
    per_step: float | None
    answer: answer.Answer
    slices: list[Slice]


@register.filter
def breakdown(phase: Phase) -> Breakdown:
    wall = sum(phase.seconds.values())
    slices = [
        Slice(part, phase.seconds.get(part), phase.seconds.get(part, 0) / (wall or 1), phase.overlapped.get(part, 0))
        for part in PARTS
    ]
    return Breakdown(wall, wall / phase.steps if phase.steps else None, answer.is_kernel_problem([phase]), slices)


@register.filter
def source(breakdown: StepBreakdown) -> str:
    return answer.SOURCES[breakdown.source] + (f" on {breakdown.device}" if breakdown.device else "")


@register.filter
def method(row: OperatorShare) -> str:
    return answer.METHODS[row.method]


@register.filter
def is_operator(name: str) -> bool:
    return name in operators.names()


@register.filter
def scaled(value: float, exponent: int) -> float:
    return value * 10.0**exponent


@register.simple_tag
def claim_url(breakdown: StepBreakdown, row: OperatorShare, target_name: str | None = None) -> str:
    evidence = (
        f"In {source(breakdown)}, {row.operator} "
        f"holds {row.share.value:.1%} of {answer.whole(breakdown)} ({method(row)})."
    )
    # A claim's share lies strictly between 0 and 1, and its speedup must not pass the roofline.
    share = min(max(round(row.share.value, 4), 0.0001), 0.999)
    query = {"operator": row.operator, "target": target_name, "share": share}
    if row.distance and (speedup := floor(row.distance * 100) / 100) > 1:
        query["local_speedup"] = speedup
        evidence += f" It is {row.distance:.2f}× from the roofline."
    query["evidence"] = evidence
    return f"{reverse('submit')}?{urlencode({name: str(value) for name, value in query.items() if value})}"
