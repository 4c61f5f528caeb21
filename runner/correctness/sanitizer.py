"""Runs NVIDIA's compute-sanitizer, which finds what guard bands and repeats miss: stray reads and lucky races."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass

from kernels.cases import Case
from runner.correctness.oracle import Oracle
from runner.sandbox import confinement
from runner.sandbox.process import Child
from runner.system.errors import Failure, InfrastructureError, ReferenceUnavailable, Rejection

_FINDING = re.compile(r"^=+ (Invalid \S+ \w+|Misaligned|Out-of-range|Error: Race reported).*", re.MULTILINE)
_AUTHORS_LINE = re.compile(r" in (?:\S*/)?(\S+:\d+)")
_PROBLEMS = {"memcheck": "an access outside the kernel's tensors", "racecheck": "a race in shared memory"}


def command(tool: str) -> list[str]:
    """Return the command to run a child under, or an empty list if the sanitizer is not installed."""
    program = shutil.which("compute-sanitizer", path=confinement.search_path())
    options = [
        "--print-limit=3",
        "--show-backtrace=no",
        "--report-api-errors=no",
        "--kernel-name-exclude=kns=2at6native",
    ]
    return [program, f"--tool={tool}", *options] if program else []


@dataclass(frozen=True)
class Sanitizer:
    tool: str
    child: Child | None

    def check(self, oracle: Oracle, cases: Iterable[Case]) -> list[str]:
        """Run the cases under the tool, and raise Rejection on a finding. Return what could not be checked."""
        if self.child is None:
            return [f"what only compute-sanitizer's {self.tool} sees, because it is not installed"]
        try:
            self.child.load()
            for case in cases:
                self._run_case(self.child, oracle, case)
        except (InfrastructureError, Rejection) as error:
            self._reject_on_finding(self.child.finish(), getattr(error, "__notes__", [""])[0])
            # The same calls have run without it, so the trouble is the tool's.
            return [f"what only compute-sanitizer's {self.tool} sees, because it did not run here: {error}"]
        self._reject_on_finding(self.child.finish(), "")
        return []

    def _run_case(self, child: Child, oracle: Oracle, case: Case) -> None:
        try:
            call, tensors = oracle.request(case)
            child.call("run_unguarded", tensors, call=call.model_dump())
        except ReferenceUnavailable:
            return
        except Rejection as rejection:
            rejection.add_note(str(case))
            raise

    def _reject_on_finding(self, output: str, case: str) -> None:
        if finding := _FINDING.search(output):
            report = output[finding.start() :]
            line = _AUTHORS_LINE.search(report)
            problem = f"compute-sanitizer found {_PROBLEMS[self.tool]}."
            raise Rejection(Failure(problem=problem, case=case, where=line[1] if line else "", detail=report))
