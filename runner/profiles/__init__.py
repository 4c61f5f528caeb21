"""A user's own profile becomes an account. The format is told from the content, never from the file's name."""

from collections.abc import Callable
from pathlib import Path

from runner.profiles import kineto, ncu, nsys, source, table
from runner.profiles.limits import ProfileError
from runner.results.breakdown import StepBreakdown

__all__ = ["ProfileError", "read"]


def read(path: Path, progress: Callable[[float], None] = lambda fraction: None) -> StepBreakdown:
    """`progress` hears of each further hundredth of the file. An exception from it ends the reading."""
    with source.opened(path, progress) as text:
        if kineto.begins(text.head):
            return kineto.read(text)
        found = table.find(text.lines(), lambda headings: nsys.heads(headings) or ncu.heads(headings))
        if found is None:
            raise ProfileError(
                "This is not a PyTorch trace, and has no header row of `nsys stats --format csv` "
                "(report cuda_gpu_kern_sum or cuda_gpu_trace) or of `ncu --csv`."
            )
        return ncu.read(found) if ncu.heads(found.headings) else nsys.read(found)
