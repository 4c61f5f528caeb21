"""Tells whether a process in a sandbox was killed, as by `kill -9` or the host's OOM killer, and did not crash."""

import fcntl
import os
import re
import signal
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

_COMPILER_KILLED = re.compile(
    r"(Killed|Terminated) signal terminated|(with|to) signal (9|15)\b|Signals\.SIG(KILL|TERM)"
    r"|(error code |\[code=|\] Error )(-9|-15|137|143)\b|\bKilled$",
    re.MULTILINE,
)
"""Matches how gcc, clang, nvcc, Triton, ninja, make, a shell and `subprocess` report a killed program."""
_PROCESS_KILLED = re.compile(r"exit (status|code):? (-9|-15|137|143)\b|engine core exited unexpectedly")
_CRASHED = re.compile(r"Fatal Python error|terminate called|fatal error\.|failed to start\.|hit an exception")
"""Matches what Python, C++, vLLM and SGLang print as a worker fails by itself. An engine then kills the others."""

_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 8
_PIDFD_INFO = struct.Struct("Q52xi")


class KillWatcher:
    """Follows processes that are not this one's children, to learn how they end."""

    def __init__(self) -> None:
        self._handles: dict[psutil.Process, int] = {}
        self._saw_a_kill = False

    def follow(self, processes: Iterable[psutil.Process]) -> None:
        """Add processes to those that are followed, and note the end of any."""
        for process in set(processes) - self._handles.keys():
            with suppress(OSError, AttributeError):  # It has ended, or this is not Linux.
                self._handles[process] = os.pidfd_open(process.pid)
        for process, handle in list(self._handles.items()):
            if (status := _wait_status(process.pid, handle)) is not None:
                self._saw_a_kill |= status == signal.SIGKILL
                os.close(self._handles.pop(process))

    def explains(self, report: str) -> bool:
        """Tell if a kill led to the failure that `report` describes. A compiler may be too brief to be followed."""
        was_killed = self._saw_a_kill or _PROCESS_KILLED.search(report)
        return bool(_COMPILER_KILLED.search(report) or (was_killed and not _CRASHED.search(report)))

    def close(self) -> None:
        while self._handles:
            os.close(self._handles.popitem()[1])


def _wait_status(pid: int, handle: int) -> int | None:
    """Return how a process ended, or None if it has not. Before Linux 6.15, one that has been reaped reads 0."""
    with suppress(OSError, IndexError):
        status = int(Path(f"/proc/{pid}/stat").read_bytes().split()[-1])
        return status if status == signal.SIGKILL else None
    with suppress(OSError):
        return int(_PIDFD_INFO.unpack(fcntl.ioctl(handle, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0)))[1])
    return 0
