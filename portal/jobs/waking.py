"""Telling idle runners that there is work. Nothing depends on it but how soon they start."""

import logging

from django.db import transaction

from kernels.targets import CPU
from portal.jobs.models import Attempt, Runner
from portal.jobs.routing import Line
from runner.worker import broker

logger = logging.getLogger(__name__)

_LOOKAHEAD = 200


def wake_on_commit() -> None:
    transaction.on_commit(wake_runners, robust=True)


def wake_runners() -> None:
    """One for each job, the least equipped that fits. Those of the first release listen on their hardware's queue."""
    line = Line()
    if not (kinds := line.hardware()):
        return
    busy = Attempt.objects.filter(state=Attempt.State.RUNNING).values("runner")
    idle = list(Runner.objects.ready().filter(is_registered=True).exclude(pk__in=busy).order_by("-seen_at"))
    idle.sort(key=lambda runner: len(runner.offers))
    for hardware in sorted(kinds, key=lambda kind: kind == CPU.kind):
        queues = []
        for job in line.on(hardware)[:_LOOKAHEAD] if idle else ():
            needs = line.needs(job)
            if chosen := next((runner for runner in idle if runner.fits(needs)), None):
                idle.remove(chosen)
                queues.append(chosen.queue)
        try:
            broker.wake(hardware, queues)
        except Exception as error:  # The job is safe in the database, and runners ask for it unwoken.
            logger.warning("The broker cannot be reached: %s", error)
            return
