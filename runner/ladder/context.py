"""The state that the rungs of one run share. Each process is started by the first rung that asks for it."""

import gc
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Self

import torch

from kernels import cases, custom_operator, operators
from kernels.checked import CheckedRange
from kernels.heads import Checks, Head
from kernels.languages import LANGUAGES
from kernels.manifest import Manifest
from kernels.planner import Planner
from kernels.spec import Dims
from kernels.submission import Submission
from kernels.targets import Target
from runner.benchmark.scenario import Scenario, Side
from runner.benchmark.serving import ServingBenchmark, Timing
from runner.benchmark.sides import Sides
from runner.correctness import sanitizer
from runner.correctness.candidate import Candidate
from runner.correctness.checker import Checker
from runner.correctness.custom_operator import CustomOperatorOracle, CustomOperatorPlanner
from runner.correctness.custom_sampler import CustomSamplerOracle
from runner.correctness.oracle import Oracle
from runner.correctness.sanitizer import Sanitizer
from runner.engine.environment import Environment as KernelEnvironment
from runner.hardware import machine
from runner.results.evidence import Evidence, WorkloadRun
from runner.results.ladder import CHECKS_VERSION
from runner.sandbox.children import Children
from runner.sandbox.limits import Limits
from runner.sandbox.messages import Mode
from runner.sandbox.process import Child, Python
from runner.source.choice import environment_for, require_in_engine
from runner.system.errors import CannotJudge
from runner.system.once import forget_results, once


@dataclass
class LadderRun(ABC):
    """One submission's run of the ladder. Each folder of `runner.ladder.engines` has a subclass."""

    submission: Submission
    target: Target
    seed: int
    progress: Callable[[str], None]
    cache: Path | None = None
    head: Head | None = None
    """The head to measure against. None stands for the target's first."""
    checked: CheckedRange | None = None
    """How far the checks have reached. The candidate's wheel serves no further."""
    served_before: Sequence[Evidence] = ()
    """The evidence of earlier runs of `serving` against this head."""

    def __post_init__(self) -> None:
        listed = [part.envelope.hardware for part in self.manifest.parts]
        shared = [name for name in listed[0] if all(name in each for each in listed)]
        self.environment = machine.environment(self.target.hardware, shared)
        self.device = machine.device_of(self.environment)
        self.children = Children(self.device, self.cache)
        self._of_parts = ExitStack()

    @abstractmethod
    def prestart_engines(self) -> None:
        """Let the engines import while the kernel is still being checked. An error counts once they are needed."""

    @abstractmethod
    def start_sides(self) -> Sides:
        """Return the engine of the head and that of the candidate, ready to be timed end to end."""

    @abstractmethod
    def end_sides(self) -> None:
        """End the two sides, so that `start_sides` starts new processes."""

    @abstractmethod
    def start_heads(self, heads: Sequence[Head]) -> list[Side]:
        """Start a further engine for each of these heads. The caller ends them."""

    @property
    def most_engines(self) -> int:
        """The number of engines that fit at once, beside the teacher."""
        return 2 if self.device == "cuda" else 4

    @property
    def manifest(self) -> Manifest:
        return self.submission.manifest

    @property
    def head_or_first(self) -> Head:
        return self.head or Head.first(self.target)

    @once
    def parts(self) -> list[Self]:
        """Return a run for each kernel. Those of a change have processes of their own, and end with this run."""
        if not self.manifest.is_change:
            return [self]
        known = self.checked.parts if self.checked else {}
        parts = [
            replace(self, submission=part, checked=known.get(operator), progress=_about(operator, self.progress))
            for part, operator in zip(self.submission.parts, self.manifest.operators, strict=True)
        ]
        for part in parts:
            self._of_parts.callback(part.close)
        return parts

    def add_checked(self, reached: CheckedRange) -> None:
        self.checked = (self.checked or CheckedRange()) | reached
        for part in self.parts() if self.manifest.is_change else ():
            part.checked = self.checked.parts.get(part.manifest.operator)

    def checks(self) -> Checks:
        return Checks(version=CHECKS_VERSION, range=self.checked)

    @property
    def can_run(self) -> bool:
        name = self.manifest.language
        return name in machine.languages() and (self.device == "cuda" or LANGUAGES[name].on_cpu)

    @property
    def is_interpreted(self) -> bool:
        return self.manifest.language == "triton" and self.device == "cpu"

    @property
    def required_gain(self) -> float:
        return self.manifest.claim.required_gain(self.target)

    @once
    def load_planner(self) -> Planner:
        """Return the planner of cases. For a custom operator this starts the author's reference."""
        device_limits = cases.INTERPRETER if self.is_interpreted else cases.CPU if self.device == "cpu" else cases.GPU
        if self.manifest.reference:
            return CustomOperatorPlanner.of(
                self.manifest, self.load_checker().oracle, self.target, device_limits, self.seed
            )
        return Planner(self.manifest.spec, self.manifest.envelope, self.target, device_limits, self.seed)

    @once
    def load_checker(self) -> Checker:
        """Return the checker of outputs. For a custom operator this starts the author's reference."""
        envelope = self.manifest.envelope
        if reference := self.manifest.reference:
            kind, child = (
                CustomSamplerOracle if reference.samples else CustomOperatorOracle,
                self.start_custom_reference(),
            )
            return Checker(kind(self.manifest, child, self.device, self.seed, self._most_elements), envelope)
        contract = operators.contract(self.manifest.operator, envelope.variants)
        scalars = {**contract.spec.scalars, **{name: (only,) for name, only in envelope.scalars.items()}}
        contract = replace(contract, spec=replace(contract.spec, scalars=scalars)) if envelope.scalars else contract
        return Checker(Oracle(contract, self.device, self.seed), envelope)

    @property
    def _most_elements(self) -> int:
        """The most elements that the inputs and outputs of a custom operator's call may have together."""
        if self.device == "cuda":
            return custom_operator.most_elements(torch.cuda.get_device_properties().total_memory)
        return (cases.INTERPRETER if self.is_interpreted else cases.CPU).elements

    @once
    def start_custom_reference(self) -> Child:
        """Start the child that runs an author's own reference."""
        return self.spawn_with_submission("custom_reference", compiles=False).load()

    @once
    def start_harnesses(self) -> list[Child]:
        """Start the child that compiles the kernel and, if that one cannot run it, a second child that does."""
        modes = [Mode.NATIVE] if self.can_run and not self.is_interpreted else [Mode.COMPILE]
        children = [self.spawn_harness(mode) for mode in (*modes, *[Mode.INTERPRET] * self.is_interpreted)]
        loaded = [child.load() for child in children]
        self.start_sanitizers()  # These start during the next rungs. Any earlier, they would hold up the harness.
        self.start_spare_harness()
        return loaded

    @once
    def start_spare_harness(self) -> Child | None:
        """Start, on a GPU, a child for the check that needs the kernel as it is before its first call."""
        return self.spawn_harness() if self.device == "cuda" else None

    @once
    def load_candidate(self) -> Candidate:
        """Load the kernel in its harnesses, ready to be checked on cases."""
        language = LANGUAGES[self.manifest.language]
        if not self.can_run:
            raise CannotJudge(language.waiting_message)
        harnesses = self.start_harnesses()
        return Candidate(harnesses[-1], harnesses[0], self.load_checker(), self.load_planner(), language.can_intercept)

    @once
    def start_sanitizers(self) -> dict[str, Sanitizer]:
        """Start a child under each sanitizer tool.

        Triton gets no racecheck. Its compiler places the barriers, and the tool reports races in its own reductions.
        """
        if self.device == "cpu":
            return {}
        tools = ["memcheck", *["racecheck"] * (self.manifest.language != "triton")]
        commands = {tool: sanitizer.command(tool) for tool in tools}
        return {
            tool: Sanitizer(tool, self.spawn_harness(under=under) if under else None)
            for tool, under in commands.items()
        }

    def require_own_hardware(self) -> None:
        """Raise CannotJudge unless timings made here say something about the target."""
        hardware = self.target.hardware
        if hardware.devices > 1:
            raise CannotJudge(f"Timing needs {hardware.devices} GPUs. The ranks were checked over gloo, on the CPU.")
        machine.require(hardware, self.environment, to="time it")
        if LANGUAGES[self.manifest.language].on_gpu != hardware.is_gpu:
            raise CannotJudge(f"A {self.manifest.language} kernel cannot be timed on {self.target.name}.")
        if not self.can_run:
            raise CannotJudge(LANGUAGES[self.manifest.language].waiting_message)

    def require_an_engine(self) -> None:
        """Raise CannotJudge unless the kernel can be served here."""
        if self.manifest.reference:
            raise CannotJudge("No model calls an operator of the author's own, so it cannot be served.")
        self.require_own_hardware()
        if not self.target.has_engine:
            raise CannotJudge(f"The engine cannot serve {self.target.name}.")
        require_in_engine(self.submission, self.target.engine_name)
        self.require_checked(shape.dims for shape in self.manifest.covered(self.target))

    def was_checked(self, dims: Dims) -> bool:
        return self.checks().range_of(self.submission, self.target).covers(dims)

    def require_checked(self, calls: Iterable[Dims]) -> None:
        """Raise CannotJudge if the wheel would leave one of the target's calls to the engine for its size alone."""
        for dims in filterfalse(self.was_checked, calls):
            sizes = ", ".join(f"{dim}={size}" for dim, size in dims.items())
            raise CannotJudge(f"The target calls it with {sizes}, which is more than this machine could check.")

    def start_timer(self) -> Child:
        """Start a child that runs the kernel untraced, and end every other copy of the kernel."""
        self.children.end(self.start_custom_reference())
        return self.spawn_with_submission("timer").load()

    def measure_gain(self, must_exceed: float) -> WorkloadRun:
        """Time only the target's workload, for one turn in one start, with the hardware's usual start noise."""
        sides, target = self.start_sides(), self.target
        timing = Timing(target.workload, must_exceed, is_guard=False, start_noise=target.hardware.start_noise)
        ServingBenchmark(target, self.scenario, [timing]).take_turn(timing, [], sides.head, sides.candidate)
        return timing.run

    @cached_property
    def scenario(self) -> Scenario:
        target, draw = self.target, random.Random(self.seed)
        has_graphs = target.seats_in_vllm and target.compiles
        return Scenario(target.model.vocab, draw, self.progress, warms_up_briefly=has_graphs)

    def close(self) -> None:
        self._of_parts.close()
        self.children.close()
        forget_results(self)
        if self.device == "cuda":  # Free the teacher's weights.
            gc.collect()
            torch.cuda.empty_cache()

    def spawn_harness(self, mode: Mode = Mode.NATIVE, under: Sequence[str] = ()) -> Child:
        return self.spawn_with_submission("harness", mode, under=under)

    def spawn_with_submission(
        self,
        role: str,
        mode: Mode = Mode.NATIVE,
        *,
        compiles: bool = True,
        under: Sequence[str] = (),
        limits: Limits | None = None,
    ) -> Child:
        """Start a child in the environment that has the submission's dependencies, and send it the files."""
        found = self.find_environment()
        python = Python(found.python, import_path=found.python_path) if found else None
        child = self.children.spawn(
            role, mode, readable=found.visible if found else (), compiles=compiles, under=under, limits=limits,
            python=python,
        )  # fmt: skip
        if self.manifest.reference and self.device == "cuda":  # Its largest tensors are sent in float64.
            child.most_bytes = max(child.most_bytes, 8 * self._most_elements)
        if found:
            child.environment_name = "the kernel's environment"
        return child.prepare(self.submission, self.target)

    @once
    def find_environment(self) -> KernelEnvironment | None:
        return environment_for(self.submission)


def _about(operator: str, progress: Callable[[str], None]) -> Callable[[str], None]:
    return lambda doing: progress(f"{operator}: {doing}")
