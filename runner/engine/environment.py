"""Asks a Python environment, such as an engine's, where its packages are."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from runner.sandbox import confinement
from runner.system.errors import InfrastructureError
from runner.system.records import Record

T = TypeVar("T", bound=BaseModel)

_SECONDS = 300
_LOCATE = """
import importlib.metadata, importlib.util, json, os, sys
packages, owners = {}, importlib.metadata.packages_distributions() if sys.argv[1] else {}
for name in sys.argv[2:]:
    if found := importlib.util.find_spec(name):
        places = found.submodule_search_locations or [found.origin]
        packages[name] = {"roots": [os.path.dirname(each) for each in places]}
        for owner in [*sorted(owners.get(name, ())), name] if sys.argv[1] else ():
            if about := next(iter(importlib.metadata.distributions(name=owner)), None):
                files = [each for each in about.files or () if each.parts[0].endswith(".dist-info")]
                notices = [each for each in files if each.name.upper().startswith(("LICEN", "NOTICE", "COPYING"))]
                packages[name] |= {"distribution": about.name, "version": about.version}
                packages[name] |= {"licences": [str(each.locate()) for each in notices]}
                break
folders = [sys.prefix, sys.base_prefix, os.path.dirname(os.path.realpath(sys.executable)), *sys.path]
print(json.dumps({"packages": packages, "folders": folders, "python": sys.version_info[:2]}))
"""
"""Finding a top-level package runs none of its code."""


class InstalledPackage(Record):
    roots: list[Path]
    """The folders that it is imported from. A namespace package may have several."""
    distribution: str = ""
    version: str = ""
    licences: list[Path] = []


class _Answer(Record):
    packages: dict[str, InstalledPackage]
    folders: list[Path]
    python: tuple[int, int]


class Environment(Record):
    python: Path
    """The interpreter. Links are not resolved, since a virtual environment's interpreter is a link to another."""
    python_path: list[Path] = []
    """The PYTHONPATH under which it was added, for packages that are not installed into the interpreter."""
    visible: list[Path] = []
    """The folders that a confined process must see."""

    def locate(self, packages: Sequence[str]) -> dict[str, InstalledPackage]:
        """Find those of the packages that are installed."""
        return self.ask(_Answer, _LOCATE, "versions", *packages).packages

    def require(self, *packages: str) -> tuple[list[Path], list[Path]]:
        """Return the folder that each package is imported from, and all that a confined process must see.

        Raise InfrastructureError if a package is missing, or if the Python is too old.
        """
        answer = self.ask(_Answer, _LOCATE, "", *packages)
        if answer.python < (3, 11):
            raise InfrastructureError(f"{self.python} is older than Python 3.11.")
        if lacking := ", ".join(name for name in packages if name not in answer.packages):
            raise InfrastructureError(f"{self.python} cannot import {lacking}, which that environment needs.")
        roots = [answer.packages[name].roots[0] for name in packages]
        folders = dict.fromkeys([self.python.parent, *roots, *answer.folders])
        return roots, [each for each in folders if each.is_absolute() and each != Path(each.root)]

    def variables(self, *first: Path) -> dict[str, str]:
        """Return the variables that make Python import from `first` too, and from nothing of the runner's."""
        return {
            "PYTHONPATH": os.pathsep.join(map(str, [*first, *self.python_path])),
            "PATH": os.pathsep.join([str(self.python.parent), confinement.search_path()]),
        }

    def ask(self, kind: type[T], script: str, *arguments: str, confined_to: Sequence[Path] = ()) -> T:
        """Run a script, and read the last line that it prints as JSON. With `confined_to` it sees only those."""
        with tempfile.TemporaryDirectory(prefix="headroom-") as name:
            scratch = Path(name).resolve()
            (scratch / "tmp").mkdir()
            command = [str(self.python), "-c", script, *arguments]
            if confined_to:
                command = confinement.confine(command, scratch, gpu=True, readable=confined_to)
            try:
                done = subprocess.run(
                    command, env=confinement.environment(scratch, gpu=True) | self.variables(), cwd=scratch,
                    stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_SECONDS,
                    check=False,
                )  # fmt: skip
            except (OSError, subprocess.TimeoutExpired) as error:
                raise InfrastructureError(f"{self.python} cannot be run: {error}") from None
        try:
            return kind.model_validate_json(done.stdout.strip().rpartition("\n")[2])
        except ValidationError:
            cause = done.stderr.strip().rpartition("\n")[2] or "it did not answer as Python does"
            raise InfrastructureError(f"{self.python} cannot be used: {cause}", done.stderr) from None


def import_path() -> list[Path]:
    """Return the PYTHONPATH that this command was given, without Headroom's own code."""
    named = (Path(each).resolve() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each)
    return [each for each in named if each != confinement.CODE]
