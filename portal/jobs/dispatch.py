"""Sends idle runners the Celery tasks of their next jobs, and decides whether a task that arrives may still run.

Nothing about a task is stored. Jobs wait in the database, in their fair order, and never in the broker.
"""

import logging
from collections.abc import Iterator
from itertools import islice

from django.db import transaction

from portal.jobs.models import Job, Runner
from portal.jobs.routing import Queue
from runner.worker import broker
from runner.worker.protocol import Offer

logger = logging.getLogger(__name__)


def send_on_commit() -> None:
    transaction.on_commit(send_tasks, robust=True)


def send_tasks() -> None:
    """Send each idle runner its next job. Those with the fewest tags choose first, to leave the others free."""
    queue, chosen = Queue(), dict[Job, Runner]()
    if not queue.jobs.exists():
        return
    waiting: dict[object, Iterator[Job]] = {}
    for runner in _idle_runners():
        if (kind := (frozenset(runner.tags), queue.declined_by(runner))) not in waiting:
            waiting[kind] = queue.in_order_of(runner)
        if job := next((each for each in waiting[kind] if each not in chosen), None):
            chosen[job] = runner
    if offers := {runner.queue: offer_of(job) for job, runner in chosen.items()}:
        try:
            broker.send(offers)
        except Exception as error:  # The jobs are safe in the database, and are offered again.
            logger.warning("The broker cannot be reached: %s", error)


def next_for(runner: Runner) -> Job | None:
    """Return the job to offer a runner that asks. Like runners get different ones, or all would race for the first."""
    earlier = Runner.objects.idle().filter(pk__lt=runner.pk).values_list("tags", flat=True)
    rank = sum(set(tags) == set(runner.tags) for tags in earlier)
    jobs = list(islice(Queue().in_order_of(runner), rank + 1))
    return jobs[rank % len(jobs)] if jobs else None


def offer_of(job: Job) -> Offer:
    return Offer(job=job.pk, number=job.attempts.count() + 1)


def is_open(offer: Offer) -> bool:
    """Return True if the attempt is still to be made. It is not, for a task that is delivered a second time."""
    job = Queue().jobs.filter(pk=offer.job).first()
    return job is not None and offer_of(job) == offer


def due_for(runner: Runner, offer: Offer | None) -> Job | None:
    """Return the job that a runner may begin now: the offer's, or without one its first.

    A task that comes late must not jump the queue, so each job before its own needs another idle runner that fits it.
    """
    queue = Queue()
    if offer is None:
        return next(queue.in_order_of(runner), None)
    if not is_open(offer):
        return None
    others = [each for each in _idle_runners() if each != runner]
    for job in queue.in_order_of(runner):
        if job.pk == offer.job:
            return job
        needs = queue.needs(job)
        if not (other := next((each for each in others if each.fits(needs)), None)):
            break
        others.remove(other)
    return None


def _idle_runners() -> list[Runner]:
    return sorted(Runner.objects.idle().order_by("-seen_at"), key=lambda runner: len(runner.tags))
