"""`headroom runner`: takes jobs from a portal, one at a time, and climbs the ladder for them.

The first process only claims and waits. It has imported torch, and has no threads and never touches CUDA, so it can
fork: once for the Celery worker that wakes it, and once for each job.
"""

import argparse
import logging
import logging.config
import multiprocessing
import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from multiprocessing.process import BaseProcess

import httpx

from kernels.heads import Head
from kernels.submission import from_texts
from kernels.targets import CPU, HARDWARE, TARGETS
from runner import broker, client, doubts, gpus, ladder, logs, machine, offers, sandbox, survey
from runner.client import LeaseLost, Portal
from runner.lifetime import die_with_parent, signal_family
from runner.protocol import HEARTBEAT_SECONDS, POLL_SECONDS, Assignment, Offer

logger = logging.getLogger(__name__)

_HOW_TO_ALLOW = "Install bubblewrap, or set HEADROOM_ALLOW_UNCONFINED=1 to run anyone's code with your rights."
_STOPS = (signal.SIGINT, signal.SIGTERM)
_ADVICE = {
    401: "The token is wrong or revoked. Make one on the portal with add_runner.",
    400: "Is its host name in the portal's HEADROOM_HOSTS?",
}


def main(program: str, argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog=f"{program} runner",
        description="Take jobs from a portal. Set HEADROOM_PORTAL_URL, HEADROOM_RUNNER_TOKEN, HEADROOM_BROKER_URL.",
        epilog="SIGTERM or Ctrl-C hands its job back and stops it. SIGUSR1 stops it once its job has ended.",
    )
    parser.add_argument("--gpu", help="the card to use, by nvidia-smi's number or a UUID (default: the first free one)")
    parser.add_argument("--checks-only", action="store_true", help="leave the timed rungs and surveys to other runners")
    parser.add_argument("--with-parent", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    if options.with_parent:
        die_with_parent()
    logging.config.dictConfig(logs.configuration({}))
    url, token = (os.environ.get(name, "").strip() for name in ("HEADROOM_PORTAL_URL", "HEADROOM_RUNNER_TOKEN"))
    if not (url and token):
        parser.error("set HEADROOM_PORTAL_URL and HEADROOM_RUNNER_TOKEN")
    takes_any_code = sandbox.has_bubblewrap() or os.environ.get("HEADROOM_ALLOW_UNCONFINED") == "1"
    if not (takes_any_code or options.with_parent):
        parser.error(f"this runner cannot confine submitted code. {_HOW_TO_ALLOW}")
    try:
        gpus.take(options.gpu)
    except gpus.NoGpu as problem:
        if options.gpu is not None:
            parser.error(str(problem))
        print(f"{problem} This one uses no GPU.", flush=True)
    offer = offers.describe(own_code_only=not takes_any_code, checks_only=options.checks_only)
    print(f"Runner ready for {' and '.join(offer.hardware)} jobs. Confinement: {sandbox.describe()}.", flush=True)
    if not takes_any_code:
        print(f"It takes only the examples and administrators' kernels. {_HOW_TO_ALLOW}", flush=True)
    try:
        _Shift(url, token, offer).serve()
    except httpx.HTTPError as error:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0
        advice = _ADVICE.get(status, "Check HEADROOM_PORTAL_URL, and that the portal is no older than the runner.")
        logger.error("The portal at %s cannot be used: %s. %s", url, client.describe(error).rstrip("."), advice)
        return 2 if client.is_final(error) else 1
    return 0


class _Shift:
    def __init__(self, url: str, token: str, offer: Offer) -> None:
        self._url, self._token, self._offer = url, token, offer
        self._portal, self._ticket, self._is_draining = Portal(url, token), "", False
        self._woken, self._bell = multiprocessing.Pipe(duplex=False)
        os.set_blocking(self._bell.fileno(), False)

    def serve(self) -> None:
        for number in _STOPS:
            signal.signal(number, self._stop)
        signal.signal(signal.SIGUSR1, self._drain)
        with suppress(KeyboardInterrupt):
            queue = self._portal.register(self._offer).queue
            with _forked(lambda: broker.listen(queue, self._ring)):
                while not self._is_draining:
                    if not self._take_a_job():
                        self._woken.poll(POLL_SECONDS)
        with suppress(httpx.HTTPError, KeyboardInterrupt):  # Then its lease runs out.
            self._portal.release(self._ticket, is_leaving=True)

    def _take_a_job(self) -> bool:
        while self._woken.poll():
            self._woken.recv_bytes()
        self._ticket, problem = secrets.token_hex(16), doubts.full_disk()
        if problem:
            logger.error("%s It takes no job until there is room.", problem)
        try:
            assignment = self._portal.claim(self._offer.model_copy(update={"ticket": self._ticket, "problem": problem}))
        except LeaseLost as refusal:
            logger.warning("The portal refused a claim: %s", refusal)
            return False
        if assignment is None:
            return False
        facts = {"attempt": assignment.attempt, "target": assignment.target}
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
        tempfile.tempdir, card = scratch, machine.gpu()
        if assignment.hardware == CPU.kind and card and card.kind in HARDWARE:  # The card's own job is being held.
            gpus.hide()
            machine.gpu.cache_clear()
        work(Portal(self._url, self._token), assignment)

    def _ring(self) -> None:
        with suppress(BlockingIOError):  # A full pipe rings already.
            self._bell.send_bytes(b"")

    def _drain(self, *_: object) -> None:
        self._is_draining = True
        self._ring()

    def _stop(self, *_: object) -> None:
        for number in _STOPS:  # A second one must not cut the clearing up short.
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt


@contextmanager
def _forked(function: Callable[[], None]) -> Iterator[BaseProcess]:
    """It ends with the block, or with this process, and before its own children: it cannot blame them for ending."""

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
            signal_family(process.pid, signal.SIGKILL)
            process.join()


def work(portal: Portal, assignment: Assignment) -> None:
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
    head = assignment.head or Head.first(TARGETS[assignment.target])
    try:
        if not assignment.files:
            portal.report(assignment.attempt, survey.run(head, progress))
            return
        submission = from_texts(assignment.files.items())
        climb = ladder.run(submission, head.target, head=head, first=assignment.first_rung, progress=progress)
        with closing(climb):
            for evidence in doubts.excusing(climb):
                progress("")
                if not portal.report(assignment.attempt, evidence):
                    return
    except LeaseLost:
        logger.warning("Attempt %d is no longer this runner's.", assignment.attempt)
    finally:
        done.set()
