"""A small engine with a real OpenAI-compatible server, and patches to it."""

import shutil
import subprocess
from dataclasses import dataclass, replace
from difflib import unified_diff
from pathlib import Path

import tomli_w

from kernels.submission import from_texts
from kernels.targets import TARGETS

SOURCE = Path(__file__).with_name("toy_engine")
SLOW = "np.apply_along_axis(lambda row: sum(value * value for value in row), -1, x)[..., None]"
FASTER = ("toy/kernels.py", SLOW, "(x * x).sum(-1, keepdims=True)")
DEFINITION = {
    "test": ["{python}", "-m", "pytest", "checks/kernels.py", "--junitxml={report}"],
    "protected": ["checks"],
    "serve": ["{python}", "-m", "toy.server", "{model}", "{port}", "{profiles}"],
    "request": {"top_k": 20},
    "environment": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
}


def git(folder, *arguments):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.org"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def committed(folder):
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Start")
    return git(folder, "rev-parse", "HEAD")


def diff_of(*edits):
    """Each edit is a file of the toy engine, some of its text, and what takes its place. A new file has no text."""
    texts = {}
    for path, old, new in edits:
        before = (SOURCE / path).read_text() if old else ""
        after = texts.get(path, (before, before))[1]
        assert old in after
        texts[path] = before, after.replace(old, new)
    return "".join(
        line
        for path, (before, after) in texts.items()
        for line in unified_diff(
            before.splitlines(True), after.splitlines(True), f"a/{path}" if before else "/dev/null", f"b/{path}"
        )
    )


def patch(diff, base, *, target="toy-cpu", kind="speedup", **keys):
    prose = dict.fromkeys(["hypothesis", "evidence", "risks", "falsifier"], "The squares are summed in a Python loop")
    manifest = {
        "title": "Sum the squares in NumPy",
        "operator": "rms_norm",
        "patch": {"base": base, "kernels": ["rms_norm"], **keys},
        "claim": {"kind": kind, "target": target, "share": 0.5, "local_speedup": 10.0, **prose},
    }
    return from_texts([("kernel.toml", tomli_w.dumps(manifest)), ("change.diff", diff)])


def toy_target(commit):
    return replace(TARGETS["tiny-cpu"], name="toy-cpu", engine="toy", commit=commit)


@dataclass(frozen=True)
class Toy:
    repository: Path
    commit: str
    home: Path

    @classmethod
    def make(cls, folder):
        shutil.copytree(SOURCE, folder / "toy", ignore=shutil.ignore_patterns("__pycache__"))
        toy = cls(folder / "toy", committed(folder / "toy"), folder / "home")
        toy.define()
        return toy

    def define(self, **changes):
        (self.home / "engines").mkdir(parents=True, exist_ok=True)
        tables = {"repository": str(self.repository), **DEFINITION, **changes}
        (self.home / "engines" / "toy.toml").write_text(tomli_w.dumps(tables))
