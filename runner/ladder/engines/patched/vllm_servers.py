"""Starts vLLM from each side's own tree, and otherwise just as it is started for a kernel."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from kernels import traffic
from kernels.heads import Head
from runner.benchmark import pace, regions
from runner.benchmark.scenario import Scenario, Side
from runner.benchmark.sides import Sides
from runner.correctness.fidelity import Teacher
from runner.engine import libraries
from runner.engine.patched.builds import Build
from runner.engine.vllm import installation
from runner.engine.vllm.installation import Installation
from runner.ladder import calibration
from runner.ladder.context import LadderRun
from runner.ladder.engines.vllm.microbenchmark import profile_each
from runner.ladder.engines.vllm.servers import ServerPlan, VllmServers, WorkerReport, first_error
from runner.results.breakdown import StepBreakdown
from runner.results.evidence import Engine
from runner.results.luck import Pace
from runner.system.errors import CannotJudge, Failure, Rejection

_SMALL_PART = 3
"""Servers whose weights take less than one part in this many of the GPU's memory stay up during other checks."""


class PatchedVllm(VllmServers):
    _is_released = False
    _first_pace: Pace | None = None

    def __init__(self, run: LadderRun, candidate: Build, build_head: Callable[[Head], Build]) -> None:
        self._run, self._candidate, self._build_head = run, candidate, build_head
        self._caches = defaultdict[Path, Path](run.children.folder)
        installed = _installation_of(candidate, run.device)
        super().__init__(run.head_or_first, run.submission, installed, run.children, run.progress)
        self.leave_room = self._target.weights_bytes < self._target.hardware.memory_bytes / _SMALL_PART

    def open_sides(self) -> Sides:
        """Return running servers that may be profiled."""
        if not self._is_released:
            self._is_released = True
            self.release()
            self.wait()
            if self.will_be_replaced and calibration.wants_more_starts(self._run, self.sides):
                self._first_pace = pace.of_a_pair(self._run.scenario, self._run.target, self.sides)
        if not self.hosts:
            self.replace_profiled()
            self.launch_standby()
        return self.sides

    def timed_sides(self) -> Sides:
        if not self._is_released:
            self.open_sides()
        self.replace_profiled()
        return replace(self.sides, earlier_pace=self._first_pace)

    def end_sides(self) -> None:
        self.end()

    def profile(self, scenario: Scenario, side: Side) -> tuple[float, StepBreakdown]:
        """Return the seconds of one block, and its kernels. Those are read from the first steps of another.

        The trace of a whole block would take far longer to read than the block to serve.
        """
        workload = self._target.workload
        seconds = scenario.serve_each([side], traffic.block(workload))[side].latencies.seconds
        kernels = regions.kernel_times(profile_each(self._run, [side])[side], workload.output_tokens - 1)
        device = self._target.hardware.label
        return seconds, StepBreakdown(source="kineto", device=device, phases=[], operators=[], kernels=kernels)

    def load_teacher(self) -> Teacher:
        teacher = super().load_teacher()
        teacher.change = "With this patch"
        return teacher

    @property
    def description(self) -> str:
        return f"vLLM at {self.engine.version[:12]}, over HTTP: {self.engine.settings}"

    def _plan(self, head: Head, *, is_candidate: bool) -> ServerPlan:
        """Give each tree compile caches of its own, which start empty.

        vLLM's key covers only the files that it traced, and Triton's not every constant that a kernel imports. So what
        another tree compiled could hide a patch.
        """
        build = self._candidate if is_candidate else self._build_head(head)
        visible = [*self._installation.visible, *build.definition.visible, build.folder]
        own = self._installation.model_copy(update={"python_path": build.import_path, "visible": visible})
        variables = {name: value for name, value in build.variables.items() if name != "PYTHONPATH"}
        return ServerPlan(own, self._caches[build.folder], is_candidate, variables=variables)

    def _startup_error(self, log: str, status: int, plan: ServerPlan) -> Exception:
        """Blame the patch for a candidate that ends, since the head has started by then."""
        if not plan.is_candidate or "out of memory" in log.lower():
            return super()._startup_error(log, status, plan)
        problem = f"With the patch, vLLM ends as it starts: {first_error(log, status)[:500]}"
        return Rejection(Failure(problem=problem, detail=log))

    def _engine_of(self, report: WorkerReport) -> Engine:
        found = libraries.versions_in([*self._plans[0].installation.python_path, *self._installation.visible])
        own = {"name": self._run.target.engine, "version": self._run.target.commit, "libraries": found}
        return super()._engine_of(report).model_copy(update=own)


def _installation_of(build: Build, device: str) -> Installation:
    """Inspect the vLLM whose compiled code the build borrows. The one that was added is known already."""
    python = build.definition.python
    folders = [each for each in build.import_path if not each.is_relative_to(build.folder)]
    if installation.is_added() and installation.interpreter() == (python, folders):
        return installation.find(device)
    found = Installation(python=python, python_path=folders, allowed=installation.allowed_flags()).inspect()
    if found.build.device != device:
        raise CannotJudge(f"Waits for a runner whose vLLM is built for {'the CPU' if device == 'cpu' else 'a GPU'}.")
    return found
