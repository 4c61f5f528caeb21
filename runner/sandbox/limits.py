"""Limits the time, memory, processes and disk space that a child and its descendants may use in total."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Limits:
    seconds: float = field(default_factory=lambda: float(os.environ.get("HEADROOM_CALL_SECONDS", 60)))
    """The time limit of one request: an import, a call with its compilation, or a block of served requests."""
    gibibytes: float = field(default_factory=lambda: float(os.environ.get("HEADROOM_MEMORY_GIB", 8)))
    processes: int = 64
    file_gibibytes: float = 4

    def violation(self, processes: Sequence[psutil.Process], folders: Iterable[Path]) -> str:
        """Return a message that names a limit which the processes exceed, or "" if they exceed none."""
        if len(processes) > self.processes:
            return f"The kernel started more than {self.processes} processes."
        if sum(map(_private_memory, processes)) > self.gibibytes * 2**30:
            return f"The process used more than {self.gibibytes:g} GiB of memory."
        if sum(map(_size, folders)) > self.file_gibibytes * 2**30:
            return f"The process wrote more than {self.file_gibibytes:g} GiB of files."
        return ""


def _private_memory(process: psutil.Process) -> int:
    """Return a process's resident bytes, not counting mapped libraries and weights."""
    try:
        memory = process.memory_info()
    except psutil.Error:
        return 0
    return int(memory.rss - getattr(memory, "shared", 0))


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_size
    return total
