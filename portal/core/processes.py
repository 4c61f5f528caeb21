"""Starting the runner's commands in a process of their own. This module does not import Django."""

import os
import sys
from pathlib import Path


def runner_command(program: str, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """A command line and environment for the runner, which gets a process of its own, without Django."""
    code = str(Path(__file__).resolve().parents[2])
    path = os.pathsep.join(filter(None, [code, os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path}
    environment.pop("DJANGO_SETTINGS_MODULE", None)
    # -P keeps the current folder, which may be a submission, off the import path.
    return [sys.executable, "-P", "-m", "runner", program, *arguments], environment
