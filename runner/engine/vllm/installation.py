"""Records and inspects the environment that `headroom engine add vllm` was given."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self, TypeVar

from pydantic import BaseModel, ValidationError

from kernels import engine_flags
from kernels.targets import ADD_VLLM, VLLM_RELEASES, Target
from runner.sandbox import confinement
from runner.system.errors import CannotJudge, InfrastructureError
from runner.system.home import home, private_folder
from runner.system.records import Record

T = TypeVar("T", bound=BaseModel)
Library = Literal["FlashInfer", "DeepGEMM"]

SERVER = "vllm.entrypoints.openai.api_server"
"""The module that `vllm serve` runs. That command itself fails in builds whose package has another name."""

_SECONDS = 300
_LOCATE = """
import importlib.util, json, os, sys
found = importlib.util.find_spec("vllm")
package = found and found.origin and os.path.dirname(os.path.dirname(found.origin))
folders = [sys.prefix, sys.base_prefix, os.path.dirname(os.path.realpath(sys.executable)), *sys.path]
print(json.dumps({"package": package, "folders": folders, "python": sys.version_info[:2]}))
"""
_IMPORT = """
import json, sys, vllm
from importlib.util import find_spec
found = {"version": vllm.__version__}
if vllm.__version__.startswith(tuple(sys.argv[1:])):
    from vllm.platforms import current_platform
    has_deep_gemm = find_spec("deep_gemm") or find_spec("vllm.third_party.deep_gemm")
    missing = ["FlashInfer"] * (not find_spec("flashinfer")) + ["DeepGEMM"] * (not has_deep_gemm)
    found |= {"device": current_platform.device_type, "missing": missing}
print(json.dumps(found))
"""
_KNOWN = tuple(f"{release}." for release in VLLM_RELEASES)


class _Location(Record):
    package: Path | None
    folders: list[Path]
    python: tuple[int, int]


class Build(Record):
    version: str
    device: str = ""
    """The device that it serves on, as torch names it."""
    missing: list[Library] = []
    """The libraries that vLLM's own wheel for a GPU brings, and that this environment lacks."""


class Installation(Record):
    python: Path
    """The interpreter. Links are not resolved, since a virtual environment's interpreter is a link to another."""
    python_path: list[Path] = []
    """The PYTHONPATH under which it was added, for a vLLM that is not installed into the interpreter."""
    visible: list[Path] = []
    """The folders that a confined server must see."""
    build: Build = Build(version="")
    changed: list[float] = []
    """The modification times of vLLM and of the folder of packages that it lies in."""
    allowed: list[str] = []
    """The flags that this machine's owner lets a target carry."""

    def arguments_for(self, target: Target) -> list[str]:
        """Return the target's flags for a command line. Raise CannotJudge if the owner has not allowed one.

        The portal routes by the same list, but is not trusted to.
        """
        try:
            engine_flags.check(target.engine_flags)
        except engine_flags.FlagError as error:
            raise InfrastructureError(f"{target.name} cannot be served. {error}") from None
        if missing := sorted(set(map(engine_flags.permission, target.engine_flags)) - set(self.allowed)):
            command = engine_flags.command_to_allow([*self.allowed, *missing])
            raise CannotJudge(f"Waits for a runner whose owner allows {', '.join(missing)}. To allow that: {command}")
        return list(engine_flags.arguments(target.engine_flags))

    def inspect(self) -> Self:
        """Return the environment as it is now. Importing vLLM takes seconds, so that is done only after a change."""
        with tempfile.TemporaryDirectory(prefix="headroom-") as name:
            scratch = Path(name).resolve()
            (scratch / "tmp").mkdir()
            place = self._query(_Location, [str(self.python), "-c", _LOCATE], scratch)
            if not place.package:
                raise InfrastructureError(f"{self.python} cannot import vllm. Install it in that environment.")
            if place.python < (3, 11):
                raise InfrastructureError(f"{self.python} is older than Python 3.11, which a head's wheel needs.")
            folders = dict.fromkeys([self.python.parent, place.package, *place.folders])
            visible = [each for each in folders if each.is_absolute() and each != Path(each.root)]
            changed = [each.stat().st_mtime for each in (place.package, place.package / "vllm" / "__init__.py")]
            command = confinement.confine(
                [str(self.python), "-c", _IMPORT, *_KNOWN], scratch, gpu=True, readable=visible
            )
            build = self.build if changed == self.changed else self._query(Build, command, scratch)
        if not build.version.startswith(_KNOWN):
            known = f"{VLLM_RELEASES[0]} to {VLLM_RELEASES[-1]}"
            raise InfrastructureError(f"{self.python} has vLLM {build.version}, and Headroom knows {known}.")
        if build.device not in ("cpu", "cuda"):
            raise InfrastructureError(f"vLLM {build.version} finds no NVIDIA GPU here, and is not a build for the CPU.")
        return self.model_copy(update={"visible": visible, "build": build, "changed": changed})

    def variables(self, *first: Path) -> dict[str, str]:
        """Return the variables that make Python import from `first` too, and from nothing of the runner's."""
        return {
            "PYTHONPATH": os.pathsep.join(map(str, [*first, *self.python_path])),
            "PATH": os.pathsep.join([str(self.python.parent), confinement.search_path()]),
        }

    def _query(self, kind: type[T], command: list[str], scratch: Path) -> T:
        environment = confinement.environment(scratch, gpu=True) | self.variables()
        try:
            done = subprocess.run(
                command, env=environment, cwd=scratch, stdin=subprocess.DEVNULL, capture_output=True,
                text=True, errors="replace", timeout=_SECONDS, check=False,
            )  # fmt: skip
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InfrastructureError(f"{self.python} cannot be run: {error}") from None
        try:
            return kind.model_validate_json(done.stdout.strip().rpartition("\n")[2])
        except ValidationError:
            cause = done.stderr.strip().rpartition("\n")[2] or "it did not answer as Python does"
            raise InfrastructureError(f"{self.python} could not import vLLM: {cause}", done.stderr) from None


def add(python: Path, python_path: list[Path], allowed: Sequence[str] = ()) -> Build:
    """Try the environment and record it. If it cannot serve, raise InfrastructureError and change nothing."""
    installation = Installation(python=python, python_path=python_path, allowed=list(allowed)).inspect()
    private_folder(_file().parent.name)
    _file().write_text(installation.model_dump_json(indent=1), encoding="utf-8")
    return installation.build


def is_added() -> bool:
    return _file().exists()


def added_build() -> Build | None:
    """Return the recorded build, or None if there is none or it is unreadable, which `find` reports."""
    try:
        return Installation.model_validate_json(_file().read_bytes()).build
    except (OSError, ValidationError):
        return None


def allowed_flags() -> list[str]:
    try:
        return _recorded().allowed
    except InfrastructureError:
        return []


def interpreter() -> tuple[Path, list[Path]]:
    recorded = _recorded()
    return recorded.python, recorded.python_path


def try_added() -> Build | None:
    """Import the vLLM that was added, even if its files seem unchanged."""
    return _recorded().model_copy(update={"changed": []}).inspect().build if is_added() else None


def find(device: str) -> Installation:
    """Return the vLLM for a device. Raise CannotJudge if there is none, and InfrastructureError if it is unusable."""
    if not is_added():
        raise CannotJudge(f"Waits for a runner that has vLLM. Add it with: {ADD_VLLM}")
    found = _recorded().inspect()
    if found.build.device != device:
        kind = "the CPU" if device == "cpu" else "a GPU"
        raise CannotJudge(f"Waits for a runner that has vLLM's build for {kind}. Add it with: {ADD_VLLM}")
    return found


def _recorded() -> Installation:
    try:
        return Installation.model_validate_json(_file().read_bytes())
    except (OSError, ValidationError) as error:
        raise InfrastructureError(
            f"This runner's engines/vllm.json is unreadable. Run {ADD_VLLM} again.", str(error)
        ) from None


def _file() -> Path:
    return home() / "engines" / "vllm.json"
