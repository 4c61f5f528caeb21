"""Imports a submission's entry point."""

from pathlib import Path

from kernels.contract import Kernel, with_allocated_out
from kernels.manifest import Manifest
from runner.child import source
from runner.child.source import FOLDER
from runner.export.runtime import importing


def import_entry(entry: str, folder: Path = FOLDER) -> Kernel:
    """Import `file.py:function` as a wheel does."""
    source.register_installed_packages()
    return importing.import_entry(folder, folder.name, entry)


def import_kernel(manifest: Manifest, folder: Path = FOLDER) -> Kernel:
    """Import the kernel as a function of its operator's arguments, adding `out` for it if it takes one."""
    kernel = import_entry(manifest.entry, folder)
    return with_allocated_out(kernel) if manifest.envelope.takes_out else kernel
