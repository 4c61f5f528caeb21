"""Reads a user's profile into a step breakdown. The format is told from the content, never from the file's name."""

from collections.abc import Callable, Iterator
from pathlib import Path

from kernels.tables import Layout, TableError, find_table
from runner.profiles import kineto, ncu, nsys, source
from runner.profiles.limits import ProfileError
from runner.profiles.nvtx import StepRanges
from runner.results.breakdown import StepBreakdown

__all__ = ["ProfileError", "is_within", "read"]


def read(path: Path, progress: Callable[[float], None] = lambda fraction: None) -> StepBreakdown:
    """Read a profile. `progress` is called after each hundredth of the file, and may raise to end the reading."""
    with source.open_profile(path, progress) as text:
        if kineto.is_trace(text.head):
            return kineto.read(text)
        try:
            return _read_table(text.lines())
        except TableError as error:
            raise ProfileError(str(error)) from None


def is_within(path: Path, characters: int) -> bool:
    """Tell whether a profile unpacks to no more than this."""
    with source.open_profile(path, lambda fraction: None) as text:
        return len(text.stream.read(characters + 1)) <= characters


def _read_table(lines: Iterator[str]) -> StepBreakdown:
    layout = Layout(
        required=lambda keys: nsys.required_columns(keys) or ncu.required_columns(keys),
        is_other_header=nsys.is_report_header,
        log_prefixes=("==", "Processing ["),
    )
    steps = StepRanges()
    if (table := find_table(steps.pick_from(lines), layout)) is None:
        raise ProfileError(
            "This is not a PyTorch trace, and has no header row of `nsys stats --format csv` "
            "(report cuda_gpu_kern_sum or cuda_gpu_trace) or of `ncu --csv`."
        )
    return ncu.read(table) if ncu.required_columns(table.headings) else nsys.read(table, steps)
