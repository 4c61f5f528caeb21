from typing import Any

from django import template

from kernels.targets import hardware_label
from portal.jobs.forecast import SHOWN, Forecast
from portal.jobs.models import Job
from portal.jobs.queries import activity

register = template.Library()
register.filter("activity", activity)


@register.inclusion_tag("jobs/places.html")
def places(pending: list[Job]) -> dict[str, Any]:
    """Show where a revision's or a survey's jobs stand in the queue."""
    forecast, waiting = Forecast(), [job for job in pending if job.state == Job.State.QUEUED and not job.is_held]
    return {"places": [(hardware_label(job.hardware), forecast.place_of(job)) for job in waiting], "shown": SHOWN}


@register.filter
def approximate_wait(seconds: float) -> str:
    if seconds < 60:
        return "within a minute" if seconds else "now"
    return f"in about {seconds / 60:.0f} min" if seconds < 5400 else f"in about {seconds / 3600:.1f} h"


@register.filter
def in_units_of(amount: float, unit: float) -> float:
    return amount / unit
