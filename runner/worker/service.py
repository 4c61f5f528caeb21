"""Takes jobs from a portal, one at a time, and runs the ladder for them.

The first process only claims and waits. It has imported torch, and has no threads and never touches CUDA, so it can
fork: once for the Celery worker that wakes it, and once for each job.
"""

import logging
import logging.config
import multiprocessing
import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing.process import BaseProcess

import httpx

from kernels.submission import from_texts
from kernels.targets import CPU
from runner.hardware import gpus, machine
from runner.ladder import survey
from runner.ladder.run import run_ladder
from runner.sandbox.disk import full_disk
from runner.system.lifetime import die_with_parent, signal_tree
from runner.worker import broker, capabilities
from runner.worker.client import LeaseLost, PortalClient
from runner.worker.protocol import HEARTBEAT_SECONDS, POLL_SECONDS, Assignment, Capabilities

logger = logging.getLogger(__name__)

_STOPS = (signal.SIGINT, signal.SIGTERM)


class Worker:
    def __init__(self, url: str, token: str, detected: Capabilities) -> None:
        self._url, self._token, self._capabilities = url, token, detected
        self._portal, self._ticket, self._is_draining = PortalClient(url, token), secrets.token_hex(16), False
        self._woken, self._waker = multiprocessing.Pipe(duplex=False)
        os.set_blocking(self._waker.fileno(), False)

    def serve(self) -> None:
        for number in _STOPS:
            signal.signal(number, self._stop)
        signal.signal(signal.SIGUSR1, self._drain)
        with suppress(KeyboardInterrupt):
            queue = self._portal.register(self._capabilities).queue
            with _forked(lambda: broker.listen(queue, self._wake)):
                while not self._is_draining:
                    if not self._take_a_job():
                        self._woken.poll(POLL_SECONDS)
        with suppress(httpx.HTTPError, KeyboardInterrupt):  # Then its lease runs out.
            self._portal.release(self._ticket, is_leaving=True)

    def _take_a_job(self) -> bool:
        while self._woken.poll():
            self._woken.recv_bytes()
        self._ticket, problem = secrets.token_hex(16), full_disk()
        if problem:
            logger.error("%s It takes no job until there is room.", problem)
        try:
            assignment = self._portal.claim(capabilities.make_claim(self._capabilities, self._ticket, problem))
        except LeaseLost as refusal:
            logger.warning("The portal refused a claim: %s", refusal)
            return False
        if assignment is None:
            return False
        facts = {"attempt": assignment.attempt, "target": assignment.head.target.name}
        logger.info("Attempt begun", extra={"facts": facts})
        with (
            tempfile.TemporaryDirectory(prefix="headroom-job-", ignore_cleanup_errors=True) as scratch,
            _forked(lambda: self._work_in(scratch, assignment)) as job,
        ):
            job.join()
        level = logging.ERROR if job.exitcode else logging.INFO
        logger.log(level, "The job's process ended", extra={"facts": facts | {"status": job.exitcode}})
        self._portal.release(self._ticket)
        return True

    def _work_in(self, scratch: str, assignment: Assignment) -> None:
        tempfile.tempdir, gpu = scratch, machine.gpu()
        wanted = assignment.head.target.hardware
        if assignment.hardware == CPU.kind and gpu and gpu.kind == wanted.kind:  # The GPU's own job is on hold.
            gpus.hide()
            machine.gpu_info.cache_clear()
        work(PortalClient(self._url, self._token), assignment)

    def _wake(self) -> None:
        with suppress(BlockingIOError):  # A full pipe wakes the reader already.
            self._waker.send_bytes(b"")

    def _drain(self, *_: object) -> None:
        self._is_draining = True
        self._wake()

    def _stop(self, *_: object) -> None:
        for number in _STOPS:  # A second one must not cut the clean-up short.
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt


@contextmanager
def _forked(function: Callable[[], None]) -> Iterator[BaseProcess]:
    """Run `function` in a fork that ends with the block, or with this process.

    The fork is killed before its own children, so that it cannot report their deaths as a kernel's crash.
    """

    def run() -> None:
        die_with_parent()
        os.setsid()  # Ctrl-C is for the first process to act on.
        for number in _STOPS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        function()

    process = multiprocessing.get_context("fork").Process(target=run)
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # Python drops an exception that is raised in a fork's hooks.
    try:
        process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        yield process
    finally:
        if process.pid and process.is_alive():
            signal_tree(process.pid, signal.SIGKILL)
            process.join()


def work(portal: PortalClient, assignment: Assignment) -> None:
    doing, done, lost = "", threading.Event(), threading.Event()

    def progress(now: str) -> None:
        nonlocal doing
        doing = now
        if lost.is_set():
            raise LeaseLost

    def keep_lease() -> None:
        try:
            while not done.wait(HEARTBEAT_SECONDS):
                portal.heartbeat(assignment.attempt, doing)
        except (LeaseLost, httpx.HTTPError):
            lost.set()

    threading.Thread(target=keep_lease, daemon=True).start()
    head = assignment.head
    try:
        if not assignment.files:
            portal.report(assignment.attempt, survey.run(head, progress))
            return
        submission = from_texts(assignment.files.items())
        records = run_ladder(
            submission,
            head.target,
            head=head,
            first=assignment.first_rung,
            through=assignment.last_rung,
            checked=assignment.checked,
            served_before=assignment.served_before,
            seed=assignment.seed,
            progress=progress,
        )
        with closing(records):
            for evidence in records:
                progress("")
                if not portal.report(assignment.attempt, evidence):
                    return
    except LeaseLost:
        logger.warning("Attempt %d is no longer this runner's.", assignment.attempt)
    finally:
        done.set()
