"""Detects faults of the runner's machine that look like a kernel's: a full disk, or a stalled runner."""

import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator

from runner.results.evidence import Evidence, Status
from runner.system.errors import Failure

_LEAST_FREE_BYTES = 128 * 2**20
_STALL_SECONDS = 10


def full_disk() -> str:
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    return f"The runner's disk is full: {folder} has {free >> 20} MiB free." if free < _LEAST_FREE_BYTES else ""


def invalidate_failures(records: Iterable[Evidence]) -> Iterator[Evidence]:
    """Mark a failure invalid if the disk was full or the runner stalled, so that it is retried."""
    detector, invalid_rung = _StallDetector(), None
    try:
        for evidence in records:
            if invalid_rung:
                evidence = evidence.model_copy(update={"summary": f"Not run: {invalid_rung} was invalid."})
            elif evidence.status is Status.FAIL and (fault := full_disk() or detector.stall()):
                failure, invalid_rung = Failure(problem=fault, detail=evidence.summary), evidence.rung
                evidence = evidence.model_copy(update={"status": Status.INVALID, "summary": fault, "failure": failure})
            yield evidence
    finally:
        detector.stopped.set()


class _StallDetector:
    """Notices if this process is suspended, or gets no time. A kernel's time limit keeps running meanwhile."""

    def __init__(self) -> None:
        self.stopped, self._last, self._longest = threading.Event(), time.monotonic(), 0.0
        threading.Thread(target=self._beat, daemon=True).start()

    def stall(self) -> str:
        longest = max(time.monotonic() - self._last, self._longest)
        return f"The runner stood still for {longest:.0f} s." if longest > _STALL_SECONDS else ""

    def _beat(self) -> None:
        while not self.stopped.wait(0.5):
            now = time.monotonic()
            self._longest = max(self._longest, now - self._last)
            self._last = now
