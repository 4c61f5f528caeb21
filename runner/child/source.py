"""Telling the author's code from everything else."""

import linecache
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from kernels.languages import SUFFIXES

FOLDER = Path("submission").resolve()
"""A child starts in its scratch folder, where the supervisor writes the submission."""
_ROOTS = sorted(map(re.escape, filter(None, [str(FOLDER), *sys.path])), key=len, reverse=True)
_ROOT = re.compile(rf"(?<![\w/.])(?:{'|'.join(_ROOTS)})/")
"""A folder that code is imported from. The longest is tried first, since one may hold another."""
_copies: list[re.Pattern[str]] = []


def adopt(folder: str) -> None:
    """A wheel holds the submission in a folder of this name, and builds it in another."""
    _copies.append(re.compile(rf"{re.escape(str(FOLDER.parent))}/\S*?/{re.escape(folder)}/"))


def is_authored(filename: str) -> bool:
    return filename.startswith(f"{FOLDER}/") or any(copy.match(filename) for copy in _copies)


def authored(frames: Iterable[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if is_authored(frame.filename)]


def locate(frame: traceback.FrameSummary) -> str:
    return f"{shorten(frame.filename)}:{frame.lineno}: {frame.line}"


def line_of(name: str, number: int) -> str:
    """An author's line, as `locate` tells it. Empty if the file is not the author's."""
    path = (FOLDER / name).resolve()
    text = linecache.getline(str(path), number).strip() if is_authored(str(path)) else ""
    return text and f"{shorten(str(path))}:{number}: {text}"


def find(text: str, *, after: str = "") -> str:
    """The author's line that holds `text`, for source that reached a compiler as a string.

    If `after` is in the same file, only the lines from there on count.
    """
    for name, content in files().items():
        start = max(content.find(after.strip()), 0)
        if text.strip() and (at := content.find(text.strip(), start)) >= 0:
            return line_of(name, content.count("\n", 0, at) + 1)
    return ""


def files(folder: Path = FOLDER) -> dict[str, str]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text(errors="replace") for path in paths}


def shorten(text: str) -> str:
    """Evidence is exported, and need not say where a runner keeps its files."""
    for copy in _copies:
        text = copy.sub("", text)
    return _ROOT.sub("", text)
