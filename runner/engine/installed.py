"""Finds the engines that live in an environment of their own, which `headroom engine add` records.

Such an engine's folder has a module `installation`, with the functions of `Installer`.
"""

from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

ADDABLE = tuple(sorted(path.parent.name for path in Path(__file__).parent.glob("*/installation.py")))


class EngineBuild(Protocol):
    @property
    def version(self) -> str: ...
    @property
    def device(self) -> str: ...


class Installer(Protocol):
    def add(self, python: Path, python_path: list[Path], allowed: list[str]) -> EngineBuild:
        """Try an environment and record it with the flags that targets may carry, or raise InfrastructureError."""

    def allowed_flags(self) -> list[str]:
        """Return the flags that were recorded, without starting anything."""

    def added_build(self) -> EngineBuild | None:
        """Return the build that was recorded, without starting anything."""

    def interpreter(self) -> tuple[Path, list[Path]]:
        """Return the Python that was recorded, and its import path."""

    def try_added(self) -> EngineBuild | None:
        """Import the engine that was recorded, if one was, or raise InfrastructureError. Record nothing."""


def installer(name: str) -> Installer:
    return cast(Installer, import_module(f"{__package__}.{name}.installation"))


def added_builds() -> dict[str, EngineBuild]:
    """Return the build of each engine that has been added to this machine."""
    return {name: build for name in ADDABLE if (build := installer(name).added_build())}
