"""Imports a submission's entry point."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import cast

from kernels.contract import Kernel, with_allocated_out
from kernels.manifest import Manifest
from runner.child.source import FOLDER


def import_entry(entry: str, folder: Path = FOLDER) -> Kernel:
    """Import `file.py:function`. It may import its helpers by name or relatively, even `kernels` or `runner`."""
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
    """Import the kernel as a function of its operator's arguments, adding `out` for it if it takes one."""
    kernel = import_entry(manifest.entry, folder)
    return with_allocated_out(kernel) if manifest.envelope.takes_out else kernel
