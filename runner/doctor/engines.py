"""Tries the engines of this host: the built-in one, those that were added, and those that take patches."""

import sys
from collections.abc import Iterator

from kernels.targets import ENGINES
from runner.doctor.findings import Finding, Status, quote
from runner.doctor.trial import Failed, probe, run
from runner.engine.installed import ADDABLE, installer
from runner.engine.patched import definition
from runner.system.errors import CannotJudge, InfrastructureError
from runner.system.home import home


def built_in() -> Iterator[Finding]:
    try:
        yield Finding("engines", Status.OK, quote(probe("engine")))
    except Failed as error:
        step = f"Install Headroom's requirements again, for {sys.executable}."
        yield Finding("engines", Status.FAIL, f"transformers cannot be used: {quote(error)}", step)


def added() -> Iterator[Finding]:
    for name in ADDABLE:
        label, add = ENGINES[name], f"`headroom engine add {name} --python PATH`"
        try:
            build = installer(name).try_added()
        except (InfrastructureError, OSError) as error:
            yield Finding("engines", Status.FAIL, f"{label}: {quote(error)}", f"Mend its environment, and run {add}.")
            continue
        if build:
            yield Finding("engines", Status.OK, f"{label} {build.version} imports, and serves on {build.device}.")
        else:
            step = f"To time them here, install it in an environment of its own, and run {add}."
            yield Finding("engines", Status.NOTE, f"{label} was not added, so its targets' timed checks wait.", step)


def patched() -> Iterator[Finding]:
    for name in definition.names():
        try:
            found = definition.find(name)
            run(["git", "-C", str(found.repository), "rev-parse", "--git-dir"])
            run([str(found.python), "--version"])
        except CannotJudge:
            yield Finding("engines", Status.FAIL, f"{name} is never built unconfined.", "Mend the confinement.")
        except (InfrastructureError, Failed) as error:
            step = f"Mend {home() / 'engines' / name}.toml. It needs git, a repository and an interpreter."
            yield Finding("engines", Status.FAIL, f"{name}: {quote(error)}", step)
        else:
            yield Finding("engines", Status.OK, f"{name} takes patches: its repository and its interpreter answer.")
