"""A new job's place in line: by lane, then in rounds, in each of which every person has one turn."""

from datetime import timedelta

from django.db.models import Max, Min, Q
from django.utils import timezone

from portal.jobs.models import Job
from portal.reviews.models import Revision
from runner.results.evidence import TIMED_RUNGS, Rung

EXPRESS_AN_HOUR = 10
"""For each person and kind of hardware. With no limit, one person's new kernels could keep everybody from timing."""


def line_up(revision: Revision, head: str, hardware: str, first_rung: Rung) -> Job:
    theirs = Q(revision__author=revision.author_id) if revision.author_id else Q(revision__author__isnull=True)
    jobs = Job.objects.filter(hardware=hardware)
    recent = jobs.filter(theirs, lane=Job.Lane.EXPRESS, created_at__gt=timezone.now() - timedelta(hours=1))
    is_express = first_rung not in TIMED_RUNGS and recent.count() < EXPRESS_AN_HOUR
    lane = Job.Lane.EXPRESS if is_express else Job.Lane.ORDINARY
    turns = jobs.filter(lane=lane, state__in=Job.PENDING, is_held=False).aggregate(
        running=Min("turn", filter=Q(state=Job.State.RUNNING)),
        first=Min("turn", default=0),
        own=Max("turn", filter=theirs, default=0),
    )
    # Nobody joins the round that is under way, so it ends. A job that no runner fits must not be taken for it.
    turn = max(turns["running"] or turns["first"], turns["own"]) + 1
    return Job.objects.create(
        revision=revision, head=head, hardware=hardware, first_rung=first_rung, lane=lane, turn=turn
    )
