"""Lists the Python environments that a runner's owner has defined, and finds packages in them."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from runner.engine.installed import added_builds, installer
from runner.system.errors import InfrastructureError
from runner.system.home import home, private_folder
from runner.system.records import Record

_SECONDS = 120
_NEEDED_BY_THE_CHECKS = ("torch", "numpy", "pydantic", "psutil", "yaml", "safetensors")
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
    python_path: list[Path] = []
    """The PYTHONPATH under which it was added."""
    visible: list[Path] = []
    """The folders that a confined process must see."""

    def locate(self, packages: Sequence[str]) -> dict[str, InstalledPackage]:
        """Find those of the packages that are installed."""
        return self._ask(packages, with_versions=True).packages

    def inspect(self) -> Self:
        """Return it with its folders, or raise InfrastructureError if kernels cannot be checked in it."""
        answer = self._ask(_NEEDED_BY_THE_CHECKS, with_versions=False)
        if answer.python < (3, 11):
            raise InfrastructureError(f"{self.python} is older than Python 3.11.")
        if lacking := [name for name in _NEEDED_BY_THE_CHECKS if name not in answer.packages]:
            raise InfrastructureError(f"{self.python} cannot import {', '.join(lacking)}, which the checks need.")
        folders = dict.fromkeys([self.python.parent, *answer.folders])
        visible = [each for each in folders if each.is_absolute() and each != Path(each.root)]
        return self.model_copy(update={"visible": visible})

    @property
    def variables(self) -> dict[str, str]:
        return {"PYTHONPATH": os.pathsep.join(map(str, self.python_path))}

    def _ask(self, packages: Sequence[str], *, with_versions: bool) -> _Answer:
        command = [str(self.python), "-c", _LOCATE, "versions" * with_versions, *packages]
        try:
            with tempfile.TemporaryDirectory(prefix="headroom-") as empty:
                done = subprocess.run(
                    command, env=os.environ | self.variables, cwd=empty, stdin=subprocess.DEVNULL,
                    capture_output=True, text=True, errors="replace", timeout=_SECONDS, check=False,
                )  # fmt: skip
            return _Answer.model_validate_json(done.stdout.strip().rpartition("\n")[2])
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InfrastructureError(f"{self.python} cannot be run: {error}") from None
        except ValidationError:
            cause = done.stderr.strip().rpartition("\n")[2] or "it did not answer as Python does"
            raise InfrastructureError(f"{self.python} cannot be used: {cause}", done.stderr) from None


def own() -> Environment:
    """Return the environment that Headroom itself runs in."""
    named = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return Environment(python=Path(sys.executable), python_path=[Path(each).resolve() for each in named])


def defined() -> dict[str, Environment]:
    """Return the owner's environments by name. Each engine that was added is one, under the engine's name."""
    found = {}
    for name in added_builds():
        python, python_path = installer(name).interpreter()
        found[name] = Environment(python=python, python_path=python_path)
    for path in sorted(_folder().glob("*.json")):
        try:
            found[path.stem] = Environment.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            continue  # A job that needs it says that it is missing, and how to add it.
    return found


def add(name: str, environment: Environment) -> None:
    """Try an environment and record it. If it cannot be used, raise InfrastructureError and change nothing."""
    environment.inspect()
    private_folder(_folder().name)
    (_folder() / f"{name}.json").write_text(environment.model_dump_json(indent=1), encoding="utf-8")


def remove(name: str) -> None:
    """Forget an environment. Raises FileNotFoundError if there is none of that name."""
    (_folder() / f"{name}.json").unlink()


def _folder() -> Path:
    return home() / "environments"
