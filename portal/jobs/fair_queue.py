"""Places a new job in the queue: by lane, and within a lane round-robin among authors."""

from datetime import timedelta

from django.db.models import Max, Min, Q
from django.utils import timezone

from portal.jobs.models import Job
from portal.reviews.models import Revision
from runner.ladder.rungs import TIMED_RUNGS
from runner.results.ladder import Rung

EXPRESS_AN_HOUR = 10
"""The limit for each person and kind of hardware. Without one, a flood of new kernels could starve all timing."""


def create_job(revision: Revision, head: str, hardware: str, first_rung: Rung) -> Job:
    theirs = Q(revision__author=revision.author_id) if revision.author_id else Q(revision__author__isnull=True)
    jobs = Job.objects.filter(hardware=hardware)
    recent = jobs.filter(theirs, lane=Job.Lane.EXPRESS, created_at__gt=timezone.now() - timedelta(hours=1))
    is_express = first_rung not in TIMED_RUNGS and recent.count() < EXPRESS_AN_HOUR
    lane = Job.Lane.EXPRESS if is_express else Job.Lane.ORDINARY
    rounds = jobs.filter(lane=lane, state__in=Job.PENDING, is_held=False).aggregate(
        running=Min("round", filter=Q(state=Job.State.RUNNING)),
        first=Min("round", default=0),
        own=Max("round", filter=theirs, default=0),
    )
    # Nobody joins the round that is under way, so it ends. A job that no runner fits must not be taken for it.
    joins = max(rounds["running"] or rounds["first"], rounds["own"]) + 1
    return Job.objects.create(
        revision=revision, head=head, hardware=hardware, first_rung=first_rung, lane=lane, round=joins
    )
