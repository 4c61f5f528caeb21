"""Importing a submission."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import cast

from kernels.contract import Kernel, given_out
from kernels.manifest import Manifest
from runner.child.source import FOLDER


def import_entry(entry: str, folder: Path = FOLDER) -> Kernel:
    """Helper modules can be imported by name or relatively, even one called `kernels` or `runner`."""
    file, _, function = entry.partition(":")
    if folder.name not in sys.modules:
        for ours in {"kernels", "runner"} & {path.stem for path in folder.iterdir()}:
            del sys.modules[ours]
        sys.modules[folder.name] = package = ModuleType(folder.name)
        package.__path__ = [str(folder)]
    sys.path[:0] = dict.fromkeys([str((folder / file).parent), str(folder)])
    name = file.removesuffix(".py").replace("/", ".")
    found = getattr(importlib.import_module(f"{folder.name}.{name}"), function, None)
    if not callable(found):
        raise ImportError(f"{file} defines no function {function}")
    return cast(Kernel, found)


def import_kernel(manifest: Manifest, folder: Path = FOLDER) -> Kernel:
    """To be called with its operator's arguments alone."""
    kernel = import_entry(manifest.entry, folder)
    return given_out(kernel) if manifest.envelope.takes_out else kernel
