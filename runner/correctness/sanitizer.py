"""Runs NVIDIA's compute-sanitizer, which finds what guard bands and repeats miss: stray reads and lucky races."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass

from kernels.cases import Case
from runner.correctness.oracle import Oracle
from runner.sandbox import confinement
from runner.sandbox.process import Child
from runner.system.errors import Failure, HostFault, InfrastructureError, ReferenceUnavailable, Rejection

_FINDING = re.compile(
    r"^=+ ((Potential )?Invalid \S+ \w+|Misaligned|Out-of-range"
    r"|(Error|Warning): Race reported|RACECHECK SUMMARY: [1-9])",
    re.MULTILINE | re.IGNORECASE,
)
"""A race within one warp is only a warning to racecheck, but since Volta a warp's threads do not run in step."""
_WARNING = re.compile(r"^=+ ((?:Warning|Error|Fatal): .*)", re.MULTILINE | re.IGNORECASE)
_TORCHS_KERNELS = ("2at6native", "2at4cuda", "14at_cuda_detail")
"""Parts of their mangled names. A wrapper's bookkeeping launches them."""
_AUTHORS_LINE = re.compile(r" in (?:\S*/)?(\S+:\d+)")
_PROBLEMS = {"memcheck": "an access outside the kernel's tensors", "racecheck": "a race in shared memory"}


def command(tool: str) -> list[str]:
    """Return the command to run a child under, or an empty list if the sanitizer is not installed."""
    program = shutil.which("compute-sanitizer", path=confinement.search_path())
    options = [
        "--print-limit=3",
        "--show-backtrace=no",
        "--report-api-errors=no",
        *(f"--kernel-name-exclude=kns={name}" for name in _TORCHS_KERNELS),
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
            self.judge(self.child.finish(), getattr(error, "__notes__", [""])[0])
            if isinstance(error, HostFault):
                raise
            # The same calls have run without it, so the trouble is the tool's.
            return [f"what only compute-sanitizer's {self.tool} sees, because it did not run here: {error}"]
        return self.judge(self.child.finish())

    def _run_case(self, child: Child, oracle: Oracle, case: Case) -> None:
        try:
            call, tensors = oracle.request(case)
            child.call("run_unguarded", tensors, call=call.model_dump())
        except ReferenceUnavailable:
            return
        except Rejection as rejection:
            rejection.add_note(str(case))
            raise

    def judge(self, output: str, case: str = "") -> list[str]:
        """Raise Rejection on a finding in the tool's output. Return its other warnings, which limit what it saw."""
        if finding := _FINDING.search(output):
            report = output[finding.start() :]
            line = _AUTHORS_LINE.search(report)
            problem = f"compute-sanitizer found {_PROBLEMS[self.tool]}."
            raise Rejection(Failure(problem=problem, case=case, where=line[1] if line else "", detail=report))
        warnings = dict.fromkeys(_WARNING.findall(output))
        return [f"what compute-sanitizer's {self.tool} may have missed, since it said: {each}" for each in warnings]
