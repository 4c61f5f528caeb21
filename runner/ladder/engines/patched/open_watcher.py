"""Watches through inotify which files other processes open, so that those processes cannot misreport it."""

import ctypes
import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from runner.system.errors import InfrastructureError

_FIRST_OPEN = 0x20 | 0x80000000
"""The mask of IN_OPEN and IN_ONESHOT."""
_EVENT = struct.Struct("iIII")


class OpenWatcher:
    def __init__(self, folder: Path, paths: Iterable[str]) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._opened: set[str] = set()
        self._watched = {
            libc.inotify_add_watch(self._descriptor, bytes(folder / path), _FIRST_OPEN): path
            for path in paths
            if (folder / path).is_file()
        }
        if self._descriptor < 0 or -1 in self._watched:
            self.close()
            raise InfrastructureError(
                f"This runner cannot watch files with inotify: {os.strerror(ctypes.get_errno())}."
            )

    def opened(self) -> set[str]:
        """Return the watched paths that have been opened so far."""
        with suppress(BlockingIOError):
            while events := os.read(self._descriptor, 2**16):
                self._opened |= {
                    self._watched[key] for key, mask, *_ in _EVENT.iter_unpack(events) if mask & _FIRST_OPEN
                }
        return set(self._opened)

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._descriptor)
