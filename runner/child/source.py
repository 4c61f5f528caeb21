"""Tells the author's code from all other code, and finds lines in it for error messages."""

import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from kernels.languages import SUFFIXES
from runner.export.runtime import importing
from runner.export.runtime.native.namespaces import PREFIX

FOLDER = Path("submission").resolve()
"""A child starts in its scratch folder, where the supervisor writes the submission."""
_IN_ANY_CHILD = re.compile(rf"{re.escape(str(FOLDER.parent.parent))}/[^/\s]+/{FOLDER.name}/")
"""A build in the job's cache names the folder of whichever child compiled it."""
_ROOTS = sorted(map(re.escape, filter(None, [str(FOLDER), *sys.path])), key=len, reverse=True)
_ROOT = re.compile(rf"(?<![\w/.])(?:{'|'.join(_ROOTS)})/")
"""Matches a folder that code is imported from. The longest is tried first, since one may contain another."""
_PRIVATE_NAME = re.compile(rf"/{PREFIX.pattern}/|{PREFIX.pattern}\.?")
"""Matches what the build adds to the names of a kernel's files, modules and operators."""
_copies: list[re.Pattern[str]] = []
_packages: list[str] = []


def register_copy(folder: str) -> None:
    """Treat a wheel's copies of the submission as the author's: any folder of this name in the scratch space.

    The wheel holds the submission in one such folder, and builds it in another.
    """
    _copies.append(re.compile(rf"{re.escape(str(FOLDER.parent))}/\S*?/{re.escape(folder)}/"))


def register_installed_packages() -> None:
    """Treat as the author's each package under [source] that runs as it is installed, and not from the submission."""
    compiled = (each["name"] for each in importing.carried_packages(FOLDER) if each["is_compiled"])
    _packages[:] = (f"{folder}/" for name in compiled for folder in importing.installed_folders(name))


def is_installed(filename: str) -> bool:
    return filename.startswith(tuple(_packages))


def is_authored(filename: str) -> bool:
    return filename.startswith(f"{FOLDER}/") or is_installed(filename) or any(copy.match(filename) for copy in _copies)


def is_built_here(filename: str) -> bool:
    """Return whether a file lies where the submission is built: in the scratch space, or among torch's extensions."""
    folders = (FOLDER.parent, os.environ.get("TORCH_EXTENSIONS_DIR"))
    return any(Path(filename).is_relative_to(folder) for folder in folders if folder)


def authored_frames(frames: Iterable[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if is_authored(frame.filename)]


def format_frame(frame: traceback.FrameSummary) -> str:
    return f"{strip_paths(frame.filename)}:{frame.lineno}: {PREFIX.sub('', frame.line or '')}"


def line_of(name: str, number: int) -> str:
    """Return `file:number: text` for a line of the author's, or "" if the file is not the author's."""
    path = (FOLDER / name).resolve()
    text = linecache.getline(str(path), number).strip() if is_authored(str(path)) else ""
    return text and f"{strip_paths(str(path))}:{number}: {PREFIX.sub('', text)}"


def find(text: str, *, after: str = "") -> str:
    """Locate the author's line that contains `text`, for source that reached a compiler as a string.

    If `after` is in the same file, only the lines from there on are searched.
    """
    for name, content in files().items():
        start = max(content.find(after.strip()), 0)
        if text.strip() and (at := content.find(text.strip(), start)) >= 0:
            return line_of(name, content.count("\n", 0, at) + 1)
    return ""


def files(folder: Path = FOLDER) -> dict[str, str]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text(errors="replace") for path in paths}


def strip_paths(text: str) -> str:
    """Strip the runner's folders from the paths in a text, since evidence is exported."""
    for copy in _copies:
        text = copy.sub("", text)
    return _ROOT.sub("", _IN_ANY_CHILD.sub("", _PRIVATE_NAME.sub("", text)))
