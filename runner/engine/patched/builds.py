"""Builds one side's copy of an engine. From then on the copy is read-only, for its tests and its server."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from runner.engine.patched import extensions
from runner.engine.patched.definition import TOOLS, Definition, Extension
from runner.engine.patched.dependencies import install_files, install_wheels
from runner.engine.patched.trees import Trees
from runner.sandbox.children import Children
from runner.sandbox.limits import Limits
from runner.sandbox.process import Child, Python
from runner.system.errors import CannotJudge, HostFault, InfrastructureError
from runner.system.once import once

_MAX_PROCESSES = 512
_COMPILER_ERROR = re.compile(r"^.*\berror: .*", re.MULTILINE)


class TestResult(NamedTuple):
    outcome: Literal["passed", "failure", "error", "skipped"]
    message: str

    def __str__(self) -> str:
        return self.outcome if self.outcome == "passed" else f"{self.outcome}: {self.message}"

    @property
    def has_raised(self) -> bool:
        """True if the test broke down. A failed assertion is a wrong value, which nothing excuses."""
        return self.outcome in ("failure", "error") and not self.message.lower().startswith("assert")


@dataclass(frozen=True)
class TestRun:
    results: dict[str, TestResult]
    """The result of each test, by its name."""
    exit_status: int
    output: str
    host_fault: HostFault | None
    """The fault of the machine that the exit status or the output shows, if any."""
    excuses: dict[TestResult, HostFault | None]

    @property
    def passed(self) -> set[str]:
        return {name for name, result in self.results.items() if result.outcome == "passed"}

    @property
    def failed(self) -> set[str]:
        return {name for name, result in self.results.items() if result.outcome in ("failure", "error")}

    def excuse(self, test: str) -> HostFault | None:
        """Return the fault of the machine that kept a test from passing. One that has no result shares the run's."""
        return self.excuses.get(self.results[test]) if test in self.results else self.host_fault


@dataclass
class Build:
    definition: Definition
    folder: Path
    children: Children
    is_candidate: bool
    opened_first: dict[str, list[str]] = field(default_factory=dict)
    """For each changed file of pins, the files that importing its new versions opens."""

    def check_out(self, trees: Trees, tree: str) -> None:
        """Write a tree, with its own copy of each library that a patch changes or moves to another version."""
        trees.write(tree, self.folder)
        wheels = trees.wheels_of(tree)
        site = next((each for each in self.import_path if each.is_relative_to(self.folder)), None)
        if site is None and (trees.library_files or any(wheels.values())):
            raise CannotJudge("This runner cannot change a library: its engine's PYTHONPATH has nothing in {tree}.")
        if site:
            for pins, own in wheels.items():
                self.opened_first[pins] = [str(each.relative_to(self.folder)) for each in install_wheels(own, site)]
            install_files(trees.library_files, self.folder, site)

    def make(self) -> None:
        if not self.definition.build:
            return
        before = self._protected()
        with closing(self.spawn_host(writes=True)) as child:
            if status := self._run(child, self.definition.build):
                raise child.blame(f"The {self.name}'s build ended with exit status {status}.", detail=output_of(child))
        if altered := sorted(path for path, _ in before ^ self._protected()):
            raise child.blame(f"The {self.name}'s build alters the owner's tests.", where=altered[0])

    def extend(self, extension: Extension, units: Iterable[str], architecture: str) -> None:
        """Compile some units of a borrowed library, and put their ops in place of the stock ones."""
        settings = extension.model_dump(include={"library", "bindings", "include", "flags", "nvcc_flags"})
        settings |= {"units": sorted(units), "architecture": architecture, "folder": extensions.FOLDER}
        with closing(self.spawn_host(writes=True)) as child:
            if not self._run(
                child, ["{python}", "{tools}/side_extension.py", "{settings}"], settings=json.dumps(settings)
            ):
                return
            output = output_of(child)
            error = found[0][:500] if (found := _COMPILER_ERROR.search(output)) else output.strip().rpartition("\n")[2]
            if fault := child.find_host_fault(error, output):
                raise fault
            if not self.is_candidate:
                raise CannotJudge(f"This runner cannot compile those units of {extension.library} alone: {error}")
            raise child.blame(f"The patched code does not build: {error}", detail=output)

    @property
    def name(self) -> str:
        return "candidate" if self.is_candidate else "baseline"

    @once
    def run_tests(self) -> TestRun:
        with closing(self.spawn_host()) as child:
            report = child.scratch / "report.xml"
            status = self._run(child, self.definition.test, report=report)
            results = child.parse(dict[str, TestResult], child.call("results", report=str(report)).result)
            output = output_of(child)
            fault = child.find_host_fault(f"The {self.name}'s tests ended with exit status {status}.", output)
            excuses = {each: child.find_host_fault(each.message) for each in set(results.values()) if each.has_raised}
            return TestRun(results, status, output, fault, excuses)

    def spawn_host(self, *readable: Path, writes: bool = False) -> Child:
        """Start a confined child that sees this copy, but neither the other side's nor the repository."""
        return self._spawn(self.children, "engine_host", readable, writable=self.folder if writes else None)

    def spawn_harness(self, children: Children) -> Child:
        """Start a kernel's harness under the engine's Python, confined as a host is."""
        child = self._spawn(children, "harness", (), python=Python(self.definition.python, self.variables))
        child.extra_seconds = self.definition.seconds  # An engine may compile at its first call.
        return child

    @property
    def variables(self) -> dict[str, str]:
        return dict(self.definition.launch((), {"tree": self.folder})["variables"])

    @property
    def import_path(self) -> list[Path]:
        return [Path(each) for each in self.variables.get("PYTHONPATH", "").split(os.pathsep) if each]

    def start(self, child: Child, method: str, command: Sequence[str], values: dict[str, object], **more: Any) -> None:
        """Send a command to a host. From then on, what goes wrong in the candidate's is the patch's fault."""
        child.call("ping")
        child.holds_submission, child.extra_seconds = self.is_candidate, self.definition.seconds
        launch = self.definition.launch(command, {"tree": self.folder, "profiles": profiles_of(child), **values})
        child.send(method, folder=str(self.folder), **launch, **more)

    def _spawn(self, children: Children, role: str, readable: Sequence[Path], **options: Any) -> Child:
        definition = self.definition
        limits = Limits(gibibytes=definition.gibibytes, processes=_MAX_PROCESSES, file_gibibytes=definition.gibibytes)
        visible = [*definition.visible, TOOLS, self.folder, *readable]
        child = children.spawn(role, readable=visible, limits=limits, **options)
        child.environment_name = "the engine's environment"
        return child

    def _run(self, child: Child, command: Sequence[str], **values: object) -> int:
        self.start(child, "run", command, values)
        return child.parse(int, child.receive().result)

    def _protected(self) -> set[tuple[str, str]]:
        """Return each protected file's path, with the hash of its content or the target of its link."""
        found = set()
        for parent, folders, files in os.walk(self.folder, onerror=_unreadable):
            for path in (Path(parent, name) for name in (*folders, *files)):
                if not self.definition.protects(name := str(path.relative_to(self.folder))):
                    continue
                if path.is_symlink():
                    found.add((name, f"to {path.readlink()}"))
                elif path.is_file():
                    with path.open("rb") as file:
                        found.add((name, hashlib.file_digest(file, "sha256").hexdigest()))
        return found


def output_of(child: Child) -> str:
    return child.parse(str, child.call("output").result)


def profiles_of(child: Child) -> Path:
    return child.scratch / "profiles"


def _unreadable(error: OSError) -> None:
    raise InfrastructureError(f"A folder of the build cannot be read: {error}")
