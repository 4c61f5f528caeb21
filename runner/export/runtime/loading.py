"""Builds and imports a kernel, as the ladder did when it judged it."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .importing import import_entry
from .native.building import build


def load(name: str, language: str, entry: str, architecture: str) -> Callable[..., Any]:
    folder = Path(__file__).with_name("kernels") / name
    if language != "triton" or any(folder.rglob("build.toml")):
        folder = _writable_copy(folder)
        build(folder, language, architecture)
    return import_entry(folder, f"{__package__}_{name}_{architecture}".replace(".", "_"), entry)


def _writable_copy(folder: Path) -> Path:
    """Copy a kernel's folder, since the package's own may be read-only, or shared with other machines."""
    scratch, owner = tempfile.mkdtemp(prefix="kernel-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(scratch, ignore_errors=True) if os.getpid() == owner else None)
    copy = Path(shutil.copytree(folder, Path(scratch, folder.name), copy_function=shutil.copyfile))
    for each, _, _ in os.walk(copy):
        Path(each).chmod(0o700)
    return copy
