"""Builds one side's copy of an engine. From then on the copy is read-only, for its tests and its server."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from runner.engine.patched.definition import TOOLS, Definition
from runner.sandbox.children import Children
from runner.sandbox.limits import Limits
from runner.sandbox.process import Child
from runner.system.errors import InfrastructureError
from runner.system.once import once

_MAX_PROCESSES = 512


class TestResult(NamedTuple):
    outcome: Literal["passed", "failure", "error", "skipped"]
    message: str

    def __str__(self) -> str:
        return self.outcome if self.outcome == "passed" else f"{self.outcome}: {self.message}"


@dataclass(frozen=True)
class TestRun:
    results: dict[str, TestResult]
    """The result of each test, by its name."""
    exit_status: int
    output: str

    @property
    def passed(self) -> set[str]:
        return {name for name, result in self.results.items() if result.outcome == "passed"}

    @property
    def failed(self) -> set[str]:
        return {name for name, result in self.results.items() if result.outcome in ("failure", "error")}


@dataclass
class Build:
    definition: Definition
    folder: Path
    children: Children
    is_candidate: bool

    def make(self) -> None:
        if not self.definition.build:
            return
        before = self._protected()
        with closing(self.spawn_host(writes=True)) as child:
            if status := self._run(child, self.definition.build):
                raise child.blame(f"The {self.name}'s build ended with exit status {status}.", detail=output_of(child))
        if altered := sorted(path for path, _ in before ^ self._protected()):
            raise child.blame(f"The {self.name}'s build alters the owner's tests.", where=altered[0])

    @property
    def name(self) -> str:
        return "candidate" if self.is_candidate else "head"

    @once
    def run_tests(self) -> TestRun:
        with closing(self.spawn_host()) as child:
            report = child.scratch / "report.xml"
            status = self._run(child, self.definition.test, report=report)
            results = child.parse(dict[str, TestResult], child.call("results", report=str(report)).result)
            return TestRun(results, status, output_of(child))

    def spawn_host(self, *readable: Path, writes: bool = False) -> Child:
        """Start a confined child that sees this copy, but neither the other side's nor the repository."""
        definition = self.definition
        limits = Limits(gibibytes=definition.gibibytes, processes=_MAX_PROCESSES, file_gibibytes=definition.gibibytes)
        visible = [*definition.visible, TOOLS, self.folder, *readable]
        return self.children.spawn(
            "engine_host", readable=visible, writable=self.folder if writes else None, limits=limits
        )

    def start(self, child: Child, method: str, command: Sequence[str], values: dict[str, object], **more: Any) -> None:
        """Send a command to a host. From then on, what goes wrong in the candidate's is the patch's fault."""
        child.call("ping")
        child.holds_submission, child.extra_seconds = self.is_candidate, self.definition.seconds
        launch = self.definition.launch(command, {"tree": self.folder, "profiles": profiles_of(child), **values})
        child.send(method, folder=str(self.folder), **launch, **more)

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
