"""The process that does one job for a portal: it runs the ladder or a survey, keeps the lease and posts the results."""

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Generator
from contextlib import closing

import httpx

from kernels.submission import from_texts
from kernels.targets import CPU
from runner.hardware import gpus, machine
from runner.ladder import survey
from runner.ladder.run import run_ladder
from runner.results.breakdown import Survey
from runner.results.evidence import Evidence
from runner.system.lifetime import die_with_parent
from runner.worker.client import LeaseLost, PortalClient
from runner.worker.protocol import HEARTBEAT_SECONDS, Assignment

logger = logging.getLogger(__name__)


def main(url: str, token: str, assignment: Assignment, scratch: str) -> None:
    """Do the job in this process, which is a fork of the task's. The task ends whatever it leaves running."""
    die_with_parent()
    for number in signal.valid_signals():  # Celery's handlers are for the task.
        if callable(signal.getsignal(number)) or number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)
    tempfile.tempdir, gpu = scratch, machine.gpu()
    wanted = assignment.head.target.hardware
    if assignment.hardware == CPU.kind and gpu and gpu.kind == wanted.kind:  # The GPU's own job is on hold.
        gpus.hide()
        machine.gpu_info.cache_clear()
    portal = PortalClient(url, token)
    lease = _Lease(portal, assignment.attempt)
    threading.Thread(target=lease.keep, daemon=True).start()
    try:
        with closing(_results(assignment, lease.note)) as results:
            for result in results:
                lease.note("")
                wants_more = portal.report(assignment.attempt, result)
                if not wants_more or isinstance(result, Survey) or result.rung == assignment.last_rung:
                    lease.is_over.set()
                    break
    except LeaseLost:
        lease.give_up()


class _Lease:
    def __init__(self, portal: PortalClient, attempt: int) -> None:
        self._portal, self._attempt, self._doing = portal, attempt, ""
        self.is_over = threading.Event()

    def note(self, doing: str) -> None:
        self._doing = doing

    def keep(self) -> None:
        try:
            while not self.is_over.wait(HEARTBEAT_SECONDS):
                self._portal.heartbeat(self._attempt, self._doing)
        except (LeaseLost, httpx.HTTPError):
            if not self.is_over.wait(0.5):  # The last result ends the attempt, and its answer may be on the way.
                self.give_up()

    def give_up(self) -> None:
        """Exit at once, even from the middle of a rung, since the portal takes nothing more."""
        logger.warning("Attempt %d is no longer this runner's.", self._attempt)
        os._exit(0)


def _results(assignment: Assignment, progress: Callable[[str], None]) -> Generator[Evidence | Survey]:
    head = assignment.head
    if not assignment.files:
        yield survey.run(head, progress)
        return
    yield from run_ladder(
        from_texts(assignment.files.items()),
        head.target,
        head=head,
        first=assignment.first_rung,
        through=assignment.last_rung,
        checked=assignment.checked,
        served_before=assignment.served_before,
        seed=assignment.seed,
        progress=progress,
        proposes=True,
    )
