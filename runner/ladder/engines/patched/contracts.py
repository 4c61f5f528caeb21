"""Holds a patched engine's own functions to their operators' contracts, in the rungs that any kernel faces."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from kernels.cases import Case
from runner.correctness.candidate import Candidate
from runner.correctness.checker import Checker
from runner.correctness.sanitizer import Sanitizer
from runner.engine.patched.builds import Build
from runner.engine.patched.implementation import Implementation
from runner.ladder.engines.patched.context import PatchRun
from runner.ladder.engines.transformers.context import TransformersRun
from runner.ladder.rungs import RUNG_SPECS
from runner.results.evidence import Outcome, Status
from runner.results.ladder import Rung
from runner.sandbox.messages import Call, Observation
from runner.sandbox.process import Child
from runner.system.errors import InfrastructureError, ReferenceUnavailable, Rejection
from runner.system.once import forget_results, once

_LAST_RUNG = [rung for rung, spec in RUNG_SPECS.items() if spec.needs_contract][-1]
_SPOILS_THE_PROCESS = re.compile(r"illegal|misaligned|device-side assert|launch failure")
"""After these errors of CUDA, every later call would fail on both sides, and so be left out."""


def evaluate(rung: Rung, run: PatchRun) -> Outcome:
    """Run the contract of each operator whose files the patch edits. The rung is waived if its own has none."""
    run.build_sides()
    operator, paths = run.manifest.operator, [edit.path for edit in run.find_effective_edits()]
    outcomes: list[tuple[str, Outcome]] = []
    for each in (table.on(run.target) for table in run.find_definition().implementations_in(paths)):
        can_run = run.device == "cuda" or not each.needs_gpu
        if can_run and each.as_submission(["any"], []).manifest.covered(run.target):
            outcomes.append((each.operator, _evaluate_one(rung, run, each)))
            if outcomes[-1][1].status is Status.FAIL:
                return outcomes[-1][1]
    if rung == _LAST_RUNG:
        run.end_functions()
    is_checked = any(name == operator and outcome.status is Status.PASS for name, outcome in outcomes)
    waiver = f"Not checked: no contract of {operator} could be run on this patch. Only the owner's tests cover it."
    summaries = [f"The engine's {name}: {outcome.summary}" for name, outcome in outcomes]
    return Outcome(
        status=Status.PASS if is_checked else Status.SKIPPED,
        is_waived=not is_checked,
        summary=" ".join([waiver] * (not is_checked) + summaries),
        compared=sum(outcome.compared for _, outcome in outcomes),
        unjudged=[what for _, outcome in outcomes for what in outcome.unjudged],
        tables=[table for _, outcome in outcomes for table in outcome.tables],
    )


def _evaluate_one(rung: Rung, run: PatchRun, implementation: Implementation) -> Outcome:
    """Run a rung on the candidate's function. A failure that the head's has too is not the patch's."""
    run.make_room()
    if not isinstance(candidate := run.function, _EngineFunction) or candidate.implementation != implementation:
        run.end_functions()
        head_build, build = run.build_sides()
        head = _EngineFunction.of(run, implementation, head_build)
        candidate = run.function = _EngineFunction.of(run, implementation, build, head)
    assert candidate.on_head
    outcome = candidate.evaluate(rung)
    on_head = outcome.failure and candidate.on_head.evaluate(rung).failure
    if outcome.failure and on_head and on_head.case == outcome.failure.case:
        return Outcome(status=Status.SKIPPED, summary=f"The baseline fails this check too. {on_head.problem}")
    if outcome.status is Status.SKIPPED:
        raise _needs_mending(
            implementation.operator, "the baseline is right in none of its cases", str(outcome.unjudged)
        )
    return outcome


@dataclass
class _EngineFunction(TransformersRun):
    """Runs one side's function as a kernel, under the engine's Python. It starts no engine."""

    implementation: Implementation = field(kw_only=True)
    build: Build = field(kw_only=True)
    on_head: _EngineFunction | None = field(kw_only=True)

    @classmethod
    def of(
        cls, run: PatchRun, implementation: Implementation, build: Build, on_head: _EngineFunction | None = None
    ) -> _EngineFunction:
        path = [*map(str, build.import_path), str(build.folder)]
        submission = implementation.as_submission(run.target.hardware.architectures, path)
        target = replace(run.target, commit=run.find_commit())  # A child takes no abbreviated hash.
        return cls(
            submission, target, run.seed, run.progress, implementation=implementation, build=build, on_head=on_head
        )

    def evaluate(self, rung: Rung) -> Outcome:
        evaluate = RUNG_SPECS[rung].evaluate
        assert evaluate
        try:
            return evaluate(self)
        except Rejection as rejection:
            return Outcome.rejected(rejection)

    @once
    def load_checker(self) -> Checker:
        return _AnyCodeChecker(super().load_checker().oracle, self.manifest.envelope)

    @once
    def load_candidate(self) -> Candidate:
        head = self.on_head.load_candidate() if self.on_head else None
        return _NoWorseThanHead(self, self, self.load_checker(), self.load_planner(), head=head)

    @once
    def start_harnesses(self) -> list[Child]:
        harness = self.build.spawn_harness(self.children).prepare(self.submission, self.target)
        try:
            return [harness.load()]
        except Rejection as rejection:
            if self.on_head:
                raise
            raise _needs_mending(self.manifest.operator, str(rejection), rejection.failure.detail) from None

    def start_spare_harness(self) -> None:
        """Start none. An engine makes its largest call before it captures a graph, so no workspace is outgrown."""

    def close(self) -> None:
        super().close()
        if self.on_head:
            self.on_head.close()

    def start_sanitizers(self) -> dict[str, Sanitizer]:
        """Start none, since their findings could not be told from those in the engine's libraries."""
        return {}

    def run_case(
        self, method: str, call: Call, tensors: Mapping[str, Tensor], **options: Any
    ) -> tuple[Observation, dict[str, Tensor]]:
        """Make a call. After a crash the next one gets a new process, as the head may crash on this case too."""
        try:
            observation, outputs = self.start_harnesses()[0].run_case(method, call, tensors, **options)
        except Rejection:
            self._end_harness()
            raise
        if observation.raised and _SPOILS_THE_PROCESS.search(observation.raised.message):
            self._end_harness()
        return observation, outputs

    def _end_harness(self) -> None:
        self.children.end()
        forget_results(self, _EngineFunction.start_harnesses)


class _AnyCodeChecker(Checker):
    def check_dispatch(self, *_: object, **__: object) -> None:
        """Accept any code. An engine's function may call a library."""


class _NotAskedOfThePatch(ReferenceUnavailable):
    @property
    def cases(self) -> str:
        return f"that the baseline fails too: {self}" if self.args else "outside the contract's envelope"


@dataclass(frozen=True)
class _NoWorseThanHead(Candidate):
    head: Candidate | None = field(kw_only=True)

    def check_case(self, case: Case) -> tuple[str, str]:
        if not case.is_inside(self.checker.envelope):  # The engine makes no such call.
            raise _NotAskedOfThePatch
        try:
            result, remark = super().check_case(case)
        except Rejection:
            try:
                if self.head:
                    self.head.check_case(case)
            except Rejection:
                raise _NotAskedOfThePatch(case.name) from None
            raise
        return result.removesuffix(", by the announced fallback"), remark


def _needs_mending(operator: str, problem: str, detail: str) -> InfrastructureError:
    advice = "The runner's owner has to mend it in the engine's definition"
    return InfrastructureError(
        f"The contract of {operator} cannot be run on the baseline: {problem}. {advice}.", detail
    )
