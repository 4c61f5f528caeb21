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


def on(heads: list[Head], operator: str = "") -> list[Share]:
    """Return the shares from each head's last survey, with the most headroom first, and a GPU's before a CPU's.

    Nobody here can survey an imported head, so the last one of its target that has a survey stands in.
    """
    asked = [
        head.at(number) for head in heads for number in range(0 if head.is_imported else head.number, head.number + 1)
    ]
    done = Survey.objects.filter(
        attempt__job__head__in=[head.name for head in asked], attempt__state=Attempt.State.DONE
    )
    last = done.values("attempt__job__head").annotate(last=Max("pk")).values("last")
    surveys = {each.head: each for each in Survey.objects.filter(pk__in=last).annotate(head=F("attempt__job__head"))}
    surveyed = {head.target.name: head for head in asked if head.name in surveys}
    shares = [
        Share(
            head, survey.breakdown, engine_label(head.target, survey.breakdown.engine), survey.environment.device, row
        )
        for head in surveyed.values()
        if (survey := surveys[head.name].record).breakdown
        for row in survey.breakdown.operators
        if operator in ("", row.operator)
    ]
    return sorted(
        shares, key=lambda each: (each.head.is_imported, not each.head.target.hardware.is_gpu, -each.row.ceiling)
    )


def most_headroom(count: int) -> list[Share]:
    """Return the operators with the highest ceilings, each on the head where it is highest.

    Imported surveys stand in until this portal has one of its own.
    """
    best: dict[str, Share] = {}
    for share in on(current_heads()) or on(imported_heads()):
        if share.row.operator in operators.names():
            best.setdefault(share.row.operator, share)
    return list(best.values())[:count]
