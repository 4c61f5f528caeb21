"""Runs git on an engine's repository."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from runner.sandbox.disk import lack_of_space
from runner.system.errors import HostFault

_SECONDS = 600


class GitFailed(Exception):
    pass


def run_git(arguments: Sequence[str], given: str = "", folder: Path | None = None) -> str:
    """Run git without its own variables, since under a hook or in CI they name another repository."""
    done = subprocess.run(
        ["git", *arguments],
        input=given.encode(errors="surrogateescape"),
        env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
        cwd=folder,
        capture_output=True,
        timeout=_SECONDS,
        check=False,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        if fault := "git was killed." if done.returncode < 0 else lack_of_space(said):
            raise HostFault(fault, said)
        raise GitFailed(said)
    return done.stdout.decode(errors="surrogateescape").removesuffix("\n")
