"""One climb of the ladder: what its rungs share, each part made when first needed."""

import gc
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

import torch

from kernels import cases, operators
from kernels.heads import Head
from kernels.languages import LANGUAGES
from kernels.manifest import Manifest
from kernels.planner import Planner
from kernels.submission import Submission
from kernels.targets import Target
from runner.benchmark.arms import Arms, Sides
from runner.benchmark.scenario import Scenario
from runner.correctness import sanitizer
from runner.correctness.candidate import Candidate
from runner.correctness.checker import Checker
from runner.correctness.custom_operator import CustomOperatorOracle, CustomOperatorPlanner
from runner.correctness.oracle import Oracle
from runner.correctness.sanitizer import Sanitizer
from runner.hardware import machine
from runner.results.evidence import Environment, Outcome, Rung
from runner.sandbox.children import Children
from runner.sandbox.messages import Mode
from runner.sandbox.process import Child
from runner.system.errors import CannotJudge, InfrastructureError


@dataclass
class LadderRun:
    submission: Submission
    target: Target
    seed: int
    progress: Callable[[str], None]
    cache: Path | None = None
    head: Head | None = None
    """By default, the target's first."""

    def judge_rung(self, rung: Rung) -> Outcome:
        outcome: Outcome = import_module(f"runner.ladder.rungs.{rung}").evaluate(self)
        return outcome

    @property
    def manifest(self) -> Manifest:
        return self.submission.manifest

    @property
    def head_or_first(self) -> Head:
        return self.head or Head.first(self.target)

    @cached_property
    def environment(self) -> Environment:
        return machine.environment(self.target.hardware, self.manifest.envelope.hardware)

    @property
    def device(self) -> str:
        return machine.device_of(self.environment)

    @cached_property
    def children(self) -> Children:
        return Children(self.device, self.cache)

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

    @cached_property
    def planner(self) -> Planner:
        reach = cases.INTERPRETER if self.is_interpreted else cases.CPU if self.device == "cpu" else cases.GPU
        if self.manifest.reference:
            return CustomOperatorPlanner.of(self.manifest, self.checker.oracle, self.target, reach, self.seed)
        return Planner(self.manifest.spec, self.manifest.envelope, self.target, reach, self.seed)

    @cached_property
    def checker(self) -> Checker:
        envelope = self.manifest.envelope
        if self.manifest.reference:
            return Checker(CustomOperatorOracle(self.manifest, self.custom_reference, self.device, self.seed), envelope)
        return Checker(
            Oracle(operators.contract(self.manifest.operator, envelope.variants), self.device, self.seed), envelope
        )

    @cached_property
    def custom_reference(self) -> Child:
        """The child that runs an author's own reference."""
        return self.children.spawn("custom_reference").prepare(self.submission, self.target).load()

    @cached_property
    def harnesses(self) -> list[Child]:
        """The child that compiles and, where that is another, the one that runs."""
        modes = [Mode.NATIVE] if self.can_run and not self.is_interpreted else [Mode.COMPILE]
        children = [self._harness(mode) for mode in (*modes, *[Mode.INTERPRET] * self.is_interpreted)]
        _ = self.sanitizers  # They are slow to start, and can do so meanwhile.
        return [child.load() for child in children]

    @cached_property
    def candidate(self) -> Candidate:
        language = LANGUAGES[self.manifest.language]
        if not self.can_run:
            raise CannotJudge(language.waits)
        return Candidate(self.harnesses[-1], self.harnesses[0], self.checker, self.planner, language.can_hold_back)

    @cached_property
    def sanitizers(self) -> dict[str, Sanitizer]:
        """By tool. Triton places its own barriers, so only other languages can race in shared memory."""
        if self.device == "cpu":
            return {}
        tools = ["memcheck", *["racecheck"] * (self.manifest.language != "triton")]
        commands = {tool: sanitizer.command(tool) for tool in tools}
        return {
            tool: Sanitizer(tool, self._harness(under=under) if under else None) for tool, under in commands.items()
        }

    def require_own_hardware(self) -> None:
        """Raises CannotJudge unless timings made here say something about the target."""
        hardware = self.target.hardware
        if hardware.devices > 1:
            raise CannotJudge(f"Timing needs {hardware.devices} GPUs. The ranks were checked over gloo, on the CPU.")
        machine.require(hardware, self.environment, to="time it")
        if (self.manifest.language == "c") == hardware.is_gpu:
            raise CannotJudge(f"A {self.manifest.language} kernel cannot be timed on {self.target.name}.")
        if not self.can_run:
            raise CannotJudge(LANGUAGES[self.manifest.language].waits)

    def require_an_engine(self) -> None:
        """Raises CannotJudge unless the kernel can be served here."""
        if self.manifest.reference:
            raise CannotJudge("No model calls an operator of the author's own, so it cannot be served.")
        self.require_own_hardware()
        if not self.target.has_engine:
            raise CannotJudge(f"The engine cannot serve {self.target.name}.")

    @cached_property
    def arms(self) -> Arms:
        self.require_an_engine()
        return Arms(self.head_or_first, self.submission, self.children, self.progress)

    @cached_property
    def sides(self) -> Sides:
        return self.arms

    def start_arms(self) -> None:
        """Let them import while the kernel is still being checked. What stops them is said by the rung that asks."""
        with suppress(CannotJudge, InfrastructureError):
            _ = self.arms

    def timer(self) -> Child:
        """The kernel alone, with nothing watching it, and no other copy of it running."""
        self.children.end(self.custom_reference)
        return self.children.spawn("timer", compiles=True).prepare(self.submission, self.target).load()

    @cached_property
    def scenario(self) -> Scenario:
        return Scenario(self.target.model.vocab, random.Random(self.seed), self.progress)

    def close(self) -> None:
        self.children.close()
        held = [bool(vars(self).pop(name, None)) for name in ("sides", "arms")]
        if any(held) and self.device == "cuda":  # The teacher's weights.
            gc.collect()
            torch.cuda.empty_cache()

    def _harness(self, mode: Mode = Mode.NATIVE, under: Sequence[str] = ()) -> Child:
        return self.children.spawn("harness", mode, compiles=True, under=under).prepare(self.submission, self.target)
