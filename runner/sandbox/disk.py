"""Tells whether the disk that holds the sandboxes is full, and whether a failure comes from that."""

import re
import shutil
import tempfile

_LEAST_FREE_BYTES = 128 * 2**20
_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded")
_FAILED_WRITE = re.compile(
    r"OSError|CalledProcessError|Bus error|\bwrit(e|ing)\b|truncated|too short|(cannot|could not) (open|create)",
    re.IGNORECASE,
)


def full_disk() -> str:
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    return f"The runner's disk is full: {folder} has {free >> 20} MiB free." if free < _LEAST_FREE_BYTES else ""


def lack_of_space(report: str) -> str:
    """Say that the disk was full, if that led to the failure that `report` describes. Otherwise return ""."""
    if _NO_SPACE.search(report):  # A compiler that fails removes its files, which may make room again.
        return full_disk() or "The runner's disk was full."
    return full_disk() if _FAILED_WRITE.search(report) else ""
