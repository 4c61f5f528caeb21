from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from kernels.targets import hardware_label
from portal.jobs.forecast import Forecast
from portal.jobs.models import Job
from portal.jobs.turns import EXPRESS_AN_HOUR


@require_safe
def runners(request: HttpRequest) -> HttpResponse:
    forecast = Forecast()
    counts = forecast.line.jobs.order_by("hardware").values_list("hardware").annotate(Count("pk"))
    lines = [
        {"hardware": hardware_label(kind), "count": count, "places": forecast.places(kind)} for kind, count in counts
    ]
    context = {
        "posts": forecast.posts,
        "online": sum(post.runner.is_alive for post in forecast.posts),
        "lines": lines,
        "waiting": sum(count for _, count in counts),
        "held": Job.objects.filter(state=Job.State.QUEUED, is_held=True).count(),
        "express": EXPRESS_AN_HOUR,
    }
    return render(request, "jobs/runners.html", context)
