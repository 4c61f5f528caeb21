"""Reports the share of a step that each operator takes on the current heads."""

from dataclasses import dataclass

from django.db.models import F, Max

from kernels import operators
from portal.jobs.models import Attempt, Survey
from portal.reviews.heads import Head, current_heads, imported_heads
from runner.results.baseline import engine_label
from runner.results.breakdown import OperatorShare, StepBreakdown


@dataclass(frozen=True)
class Share:
    head: Head
    breakdown: StepBreakdown
    engine: str
    device: str
    row: OperatorShare


def on(heads: list[Head], operator: str = "") -> tuple[list[Share], list[Head]]:
    """Return the shares from each head's last survey, largest first, and the heads that have no survey."""
    done = Survey.objects.filter(
        attempt__job__head__in=[head.name for head in heads], attempt__state=Attempt.State.DONE
    )
    last = done.values("attempt__job__head").annotate(last=Max("pk")).values("last")
    found = Survey.objects.filter(pk__in=last).annotate(head=F("attempt__job__head"))
    surveys = {survey.head: survey.record for survey in found}
    shares = [
        Share(
            head, survey.breakdown, engine_label(head.target, survey.breakdown.engine), survey.environment.device, row
        )
        for head in heads
        if (survey := surveys.get(head.name)) and survey.breakdown
        for row in sorted(survey.breakdown.operators, key=lambda row: -row.share.value)
        if operator in ("", row.operator)
    ]
    return shares, [head for head in heads if head.name not in surveys]


def most_headroom(count: int) -> list[Share]:
    """Return the operators with the highest ceilings, each on the head where it is highest.

    Ceilings on a GPU rank above those on a CPU. Imported surveys stand in until this portal has one of its own.
    """
    shares = on(current_heads())[0] or _last_surveyed(imported_heads())
    best: dict[str, Share] = {}
    for share in sorted(shares, key=lambda share: (not share.head.target.hardware.is_gpu, -share.row.ceiling)):
        if share.row.operator in operators.names():
            best.setdefault(share.row.operator, share)
    return list(best.values())[:count]


def _last_surveyed(heads: list[Head]) -> list[Share]:
    """Return the shares of each target's last surveyed head. Nobody here can survey an imported one."""
    shares, _ = on([head.at(number) for head in heads for number in range(head.number + 1)])
    last = {share.head.target.name: share.head.number for share in shares}
    return [share for share in shares if share.head.number == last[share.head.target.name]]
