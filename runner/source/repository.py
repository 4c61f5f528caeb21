"""Checks out one commit of a git repository, on the author's machine and with the author's credentials."""

import os
import re
import subprocess
from pathlib import Path

from runner.system.errors import MissingPackage

_SECONDS = 600
_VARIABLES = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""Git sets these for a hook, from which `verify` may be run."""


def check_out(address: str, revision: str, folder: Path) -> str:
    """Fill an empty folder with the revision's files and return its commit's hash. A link becomes a plain file."""
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}

    def git(*arguments: str) -> str:
        command = ["git", "-c", "core.symlinks=false", "-c", f"core.hooksPath={os.devnull}", *arguments]
        try:
            done = subprocess.run(
                command, cwd=folder, env=inherited | _VARIABLES, stdin=subprocess.DEVNULL, capture_output=True,
                text=True, errors="replace", timeout=_SECONDS, check=False,
            )  # fmt: skip
        except (OSError, subprocess.TimeoutExpired) as error:
            raise MissingPackage(f"git could not fetch {address}: {error}") from None
        if done.returncode:
            said = done.stderr.strip().partition("\n")[0].removeprefix("fatal: ")
            raise MissingPackage(f"git could not fetch {revision} from {address}: {said}")
        return done.stdout.strip()

    git("init", "--quiet")
    git("remote", "add", "--", "origin", address)
    if is_abbreviated := re.fullmatch(r"[0-9a-fA-F]{4,39}", revision):  # No server looks these up.
        git("fetch", "--quiet", "--filter=blob:none", "--tags", "origin")
    else:
        git("fetch", "--quiet", "--depth=1", "origin", revision)
    commit = git("rev-parse", "--verify", f"{revision if is_abbreviated else 'FETCH_HEAD'}^{{commit}}")
    git("checkout", "--quiet", commit)
    return commit
