"""Gives a side its own copy of a library under the engine: one that a diff changes, or whose pin it moves."""

import os
import re
import shutil
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import sys_tags
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from kernels import diffs
from runner.engine.patched.definition import Definition
from runner.system.errors import CannotJudge

FOLDER = ".libraries"
"""In a tree, `FOLDER/NAME/PATH` is the file that a library's repository has at PATH."""
_COMPILED = (".cu", ".cuh", ".cpp", ".cc", ".c", ".h", ".hpp", ".inl", ".rs")
_WATCHED_FILES = 64


@dataclass(frozen=True)
class Diff:
    text: str
    library: str = ""
    """Empty if the diff is against the engine."""

    @property
    def paths(self) -> list[str]:
        moved = re.findall(r"^(?:rename|copy) from (.+)$", self.text, re.MULTILINE)
        return list(dict.fromkeys([*(change.path for change in diffs.changes(self.text) if change.path), *moved]))


@dataclass(frozen=True)
class LibraryFile:
    path: str
    """Its place in a tree."""
    installed: PurePosixPath
    """Its place in a folder of packages."""
    site: Path

    @property
    def stock(self) -> Path:
        return self.site / self.installed


def files_of(engine: Definition, diff: Diff) -> list[LibraryFile]:
    """Return the files of a library's diff that are installed. The others, such as its tests, cannot run."""
    if not diff.library:
        return []
    if diff.library not in engine.libraries:
        known = ", ".join(engine.libraries) or "none"
        raise CannotJudge(
            f"Waits for a runner that takes patches to {diff.library}. This one's libraries are: {known}."
        )
    found = []
    for path in map(PurePosixPath, diff.paths):
        folders = [
            each for each in engine.libraries[diff.library] if path.is_relative_to(each) and ".." not in path.parts
        ]
        if folder := max(folders, key=len, default=""):
            package = PurePosixPath(engine.libraries[diff.library][folder])
            if not (site := next((each for each in engine.sites if (each / package).is_dir()), None)):
                raise CannotJudge(f"Waits for a runner whose engine has {diff.library}: this one lacks {package}.")
            found.append(LibraryFile(f"{FOLDER}/{diff.library}/{path}", package / path.relative_to(folder), site))
        elif path.suffix in _COMPILED and not {"test", "tests", "benchmarks", "examples"} & set(path.parts):
            raise CannotJudge(
                f"{path} is compiled into {diff.library}, which this runner does not build. "
                "Build its wheel, and submit a diff that moves the engine's pin to that version."
            )
    return found


def install_files(files: Iterable[LibraryFile], tree: Path, first_on_the_path: Path) -> None:
    """Copy each library into a tree, with that tree's version of the files. Nothing has run in the tree yet."""
    for file in files:
        package, place = file.installed.parts[0], first_on_the_path / file.installed
        if not (first_on_the_path / package).exists():  # Links would do, but libraries resolve their own paths.
            skipped = shutil.ignore_patterns("__pycache__")
            shutil.copytree(file.site / package, first_on_the_path / package, ignore=skipped)
            for bundled in file.site.glob(f"{package}*.libs"):
                (first_on_the_path / bundled.name).symlink_to(bundled)
        place.unlink(missing_ok=True)
        if (tree / file.path).is_file():
            place.parent.mkdir(parents=True, exist_ok=True)
            os.link(tree / file.path, place)  # So that opening it counts for the path that the diff names.


def wheels_for(engine: Definition, old: str, new: str) -> list[Path]:
    """Return the wheels that a changed file of requirements needs, beyond what is installed."""
    changed = _requirements(new) - _requirements(old)
    return [_wheel_for(engine, each) for each in sorted(changed, key=str) if not _is_installed(engine, each)]


def install_wheels(wheels: Sequence[Path], folder: Path) -> list[Path]:
    """Unpack wheels, and return the files that importing them opens first."""
    found = []
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
            for member in archive.infolist():
                if member.external_attr >> 16 & 0o100:
                    (folder / member.filename).chmod(0o755)
            modules = [name for name in archive.namelist() if name.endswith((".py", ".so"))]
        found += [folder / name for name in sorted(modules, key=lambda name: name.count("/"))[:_WATCHED_FILES]]
    return found


def _requirements(text: str) -> set[Requirement]:
    found = set()
    for line in text.splitlines():
        with suppress(InvalidRequirement):
            each = Requirement(re.sub(r"(^|\s)#.*", "", line).strip())
            found |= {each} if each.marker is None or each.marker.evaluate() else set()
    return found


def _is_installed(engine: Definition, wanted: Requirement) -> bool:
    infos = (path.stem.partition("-") for site in engine.sites for path in site.glob("*.dist-info"))
    version = next((each for name, _, each in infos if canonicalize_name(name) == canonicalize_name(wanted.name)), "")
    return bool(version) and not wanted.url and wanted.specifier.contains(version, prereleases=True)


def _wheel_for(engine: Definition, wanted: Requirement) -> Path:
    """Return the newest wheel that meets a requirement. One for this very Python comes before any other."""
    ours, fitting = set(sys_tags()), []
    for path in (path for folder in engine.wheels for path in folder.glob("*.whl")):
        with suppress(InvalidWheelFilename):
            name, version, _, tags = parse_wheel_filename(path.name)
            is_named = path.name == unquote(wanted.url).rpartition("/")[2] if wanted.url else True
            if is_named and name == canonicalize_name(wanted.name) and wanted.specifier.contains(version, True):
                fitting.append((not ours.isdisjoint(tags), version, path))
    if not fitting:
        raise CannotJudge(
            f"This runner lacks a wheel of {str(wanted)[:200]}. "
            "Its owner can download one into a folder that the engine's definition lists under `wheels`."
        )
    return max(fitting)[-1]
