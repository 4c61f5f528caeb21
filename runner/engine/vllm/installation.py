"""Records and inspects the environment that `headroom engine add vllm` was given."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from kernels import engine_flags
from kernels.targets import ADD_VLLM, VLLM_RELEASES, Target
from runner.engine.environment import Environment
from runner.system.errors import CannotJudge, InfrastructureError
from runner.system.home import home, private_folder
from runner.system.records import Record

Library = Literal["FlashInfer", "DeepGEMM"]

SERVER = "vllm.entrypoints.openai.api_server"
"""The module that `vllm serve` runs. That command itself fails in builds whose package has another name."""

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


class Build(Record):
    version: str
    device: str = ""
    """The device that it serves on, as torch names it."""
    missing: list[Library] = []
    """The libraries that vLLM's own wheel for a GPU brings, and that this environment lacks."""


class Installation(Environment):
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
        [root], visible = self.require("vllm")
        changed = [each.stat().st_mtime for each in (root, root / "vllm" / "__init__.py")]
        build = self.build if changed == self.changed else self.ask(Build, _IMPORT, *_KNOWN, confined_to=visible)
        if not build.version.startswith(_KNOWN):
            known = f"{VLLM_RELEASES[0]} to {VLLM_RELEASES[-1]}"
            raise InfrastructureError(f"{self.python} has vLLM {build.version}, and Headroom knows {known}.")
        if build.device not in ("cpu", "cuda"):
            raise InfrastructureError(f"vLLM {build.version} finds no NVIDIA GPU here, and is not a build for the CPU.")
        return self.model_copy(update={"visible": visible, "build": build, "changed": changed})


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
