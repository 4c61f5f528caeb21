"""Tells idle runners that there is work. They also poll, so this only makes them start sooner."""

import logging

from django.db import transaction

from kernels.targets import CPU
from portal.jobs.models import Attempt, Runner
from portal.jobs.routing import Queue
from runner.worker import broker

logger = logging.getLogger(__name__)

_LOOKAHEAD = 200


def wake_on_commit() -> None:
    transaction.on_commit(wake_runners, robust=True)


def wake_runners() -> None:
    """Wake one idle runner for each waiting job: the one with the fewest tags among those that fit it."""
    queue, chosen = Queue(), []
    if not (kinds := queue.hardware()):
        return
    busy = Attempt.objects.filter(state=Attempt.State.RUNNING).values("runner")
    idle = sorted(Runner.objects.ready().exclude(pk__in=busy).order_by("-seen_at"), key=lambda each: len(each.tags))
    for hardware in sorted(kinds, key=lambda kind: kind == CPU.kind):
        for job in queue.on(hardware)[:_LOOKAHEAD] if idle else ():
            needs = queue.needs(job)
            if runner := next((each for each in idle if each.fits(needs)), None):
                idle.remove(runner)
                chosen.append(runner.queue)
    try:
        if chosen:
            broker.wake(chosen)
    except Exception as error:  # The job is safe in the database, and runners also poll for it.
        logger.warning("The broker cannot be reached: %s", error)
