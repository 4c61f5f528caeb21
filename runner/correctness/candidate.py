"""Runs test cases on a submitted kernel, for the correctness rungs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from torch import Tensor

from kernels.cases import Case
from kernels.checked import CheckedRange
from kernels.planner import Planner
from kernels.stretch import Rows
from runner.correctness import samples
from runner.correctness.checker import Checker
from runner.correctness.ranges import range_of
from runner.results.evidence import Outcome, Status, Table
from runner.sandbox.messages import Call, Observation, RemoteException, Trace, unpack
from runner.system.errors import (
    CallRaised,
    CannotJudge,
    DoesNotFit,
    Failure,
    InfrastructureError,
    ReferenceUnavailable,
    Rejection,
    WrongValues,
)

NO_JUDGEABLE_CASE = "No case inside the envelope can be judged on this runner."
_MAX_SHRINK_STEPS = 24
OUT_OF_MEMORY = re.compile(r"out of memory|OutOfMemory|^MemoryError|(can't|cannot) allocate memory", re.IGNORECASE)


class Executor(Protocol):
    """Runs a kernel: in a sandboxed child or, for a control, in this process."""

    def run_case(
        self, method: str, call: Call, tensors: Mapping[str, Tensor], **options: Any
    ) -> tuple[Observation, dict[str, Tensor]]: ...


@dataclass(frozen=True)
class Candidate:
    executor: Executor
    compiler: Executor
    """Runs the dry runs. It is the executor itself, unless that is Triton's interpreter."""
    checker: Checker
    planner: Planner
    can_intercept: bool = True
    """True if the kernel's launches can be intercepted and kept from running."""
    called: dict[str, Case] = field(default_factory=dict)
    """Every case that the kernel was called on, by the text that a failure gives for it."""
    passed: set[str] = field(default_factory=set)
    """The `repr` of each case that it was right on."""
    _dry_runs: dict[str, Trace] = field(default_factory=dict)

    @property
    def is_interpreted(self) -> bool:
        return self.executor is not self.compiler

    def dry_run(self, case: Case) -> Trace:
        """Make the call with its launches compiled but not run, and return its trace."""
        self.called[str(case)] = case
        if repr(case) not in self._dry_runs:
            with attributed_to(case):
                observation, _ = self.compiler.run_case(
                    "dry_run", *self.checker.oracle.request(self.planner.for_dry_run(case), uninitialised=True)
                )
            if observation.raised:
                raise self._blame(case, observation.raised)
            self._dry_runs[repr(case)] = observation.trace
        return self._dry_runs[repr(case)]

    def observe(self, case: Case) -> tuple[Observation, tuple[Tensor, ...]]:
        """Make the call, and check everything except the values of its outputs. A huge call gives a sample of them."""
        try:
            observation, outputs = self._call(case)
        except DoesNotFit:
            raise CannotJudge(f"The GPU has too little free memory for {case}.") from None
        if case.core and not observation.raised:
            sampled, outputs = self._sample(case, samples.choose(self.checker.oracle, case, self.planner.seed)[:1])
            self.checker.check_side_effects(case, sampled, {})
        return observation, outputs

    def _call(self, case: Case) -> tuple[Observation, tuple[Tensor, ...]]:
        self.called[str(case)] = case
        method = "observe_stretched" if case.core else "observe"
        with attributed_to(case):
            observation, tensors = self.executor.run_case(method, *self.checker.oracle.request(case))
        if not observation.raised:
            self.checker.check_dispatch(case, observation.trace)
            self.checker.check_side_effects(case, observation, tensors)
        elif case.core and OUT_OF_MEMORY.search(observation.raised.message):
            raise DoesNotFit
        elif case.is_inside(self.checker.envelope):
            if observation.raised.in_interpreter:
                self.dry_run(case.inner)
                raise CannotJudge(f"The kernel compiles, but Triton's interpreter raised {observation.raised.located}")
            raise self._blame(case, observation.raised)
        return observation, unpack(tensors)

    def without_launches(self, case: Case) -> tuple[Tensor, ...]:
        """Return the outputs of the call when its launches are kept from running."""
        with attributed_to(case):
            return unpack(self.executor.run_case("observe", *self.checker.oracle.request(case), launch=False)[1])

    def check_case(self, case: Case) -> tuple[str, str]:
        """Make one call and check it in full. Return a description of the result, and the contract's remark, if any."""
        observation, outputs = self._call(case)
        if observation.raised:
            return "raised, outside the envelope", ""
        try:
            used = self._check_samples(case) if case.core else self.checker.check_values(case, outputs)
        except Rejection as rejection:
            if case.is_inside(self.checker.envelope):
                raise
            problem = (
                "The kernel is wrong on a context that its envelope leaves out. A wheel sees only the width of the "
                "block table, so at a shorter context the kernel must raise or be right."
            )
            raise Rejection(rejection.failure.model_copy(update={"problem": problem})) from None
        self.passed.add(repr(case))
        fallback = ", by the announced fallback" if observation.trace.library_calls else ""
        result = f"right{' on sampled rows' * bool(case.core)}, using {used:.0%} of the tolerance{fallback}"
        return result, "" if case.core else self.checker.oracle.remark(case, outputs)

    def range_of(self, case: Case) -> CheckedRange:
        """Return the range that a case inside the envelope shows the kernel to be right in."""
        oracle = self.checker.oracle
        return range_of(oracle.spec, case, oracle.inputs(case))

    def check_cases(self, cases: Iterable[Case], summary: str) -> Outcome:
        """Check each case that this runner can run. `summary` may contain {count}, and {s} for its plural."""
        rows, remarks, unjudged, obstacles, compared = [], [], Counter[str](), [], 0
        checked = CheckedRange()
        for case in map(self.planner.within_reach, cases):
            is_inside = case.is_inside(self.checker.envelope)
            if not self.planner.can_judge(case):
                unjudged[self._out_of_reach(case)] += is_inside
                continue
            try:
                result, remark = self.check_case(case)
            except WrongValues as rejection:
                raise Rejection(self._shrink(case, rejection)) from None
            except CannotJudge as obstacle:
                obstacles.append(str(obstacle))
                unjudged[f"stopped by this: {obstacle}"] += 1
            except DoesNotFit:
                obstacles.append(f"The GPU has too little free memory for {case}.")
                unjudged["too large for this runner's free memory"] += 1
            except ReferenceUnavailable as error:
                unjudged[error.cases] += is_inside
            else:
                rows.append([str(case), result])
                remarks += [remark] * bool(remark)
                compared += is_inside and 0 not in case.dims.values()
                checked |= self.range_of(case) if is_inside else checked
        lines = unjudged_lines({reason: count for reason, count in unjudged.items() if count})
        tables = [Table(title="Cases", columns=["Case", "Result"], rows=rows)] if rows else []
        outcome = partial(Outcome, compared=compared, unjudged=lines, tables=tables)
        if obstacles or not compared:
            return outcome(status=Status.SKIPPED, summary=obstacles[0] if obstacles else NO_JUDGEABLE_CASE)
        summary = summary.format(count=len(rows), s="s" * (len(rows) != 1))
        summary += ", in Triton's interpreter" * self.is_interpreted
        return outcome(status=Status.PASS, summary="; ".join([summary, *remarks[:1]]) + ".", checked=checked)

    def _check_samples(self, case: Case) -> float:
        """Check a huge call that has returned. Only now does its process learn which rows count."""
        chosen = samples.choose(self.checker.oracle, case, self.planner.seed)
        observation, outputs = self._sample(case, chosen)
        used = samples.check(self.checker, case, chosen, outputs)
        self.checker.check_side_effects(case, observation, {})
        return used

    def _sample(self, case: Case, chosen: list[Rows]) -> tuple[Observation, tuple[Tensor, ...]]:
        with attributed_to(case):
            observation, tensors = self.executor.run_case("sample", Call(case=case, arguments=[]), {}, samples=chosen)
        return observation, unpack(tensors)

    def _shrink(self, case: Case, wrong: WrongValues) -> Failure:
        """Add the smallest failing case to a failure, by halving one dimension after another while it still fails."""
        smallest, found, tries = case, wrong, _MAX_SHRINK_STEPS
        with suppress(Rejection, CannotJudge, InfrastructureError):  # Stop at another fault. The wrong value stands.
            for dim in sorted(case.dims, key=case.dims.__getitem__, reverse=True):
                while tries and not case.same_buffers and (smaller := self.planner.smaller(smallest, dim)):
                    tries -= 1
                    try:
                        self.check_case(smaller)
                        break
                    except (ReferenceUnavailable, ArithmeticError):  # Too small to have a sound reference.
                        break
                    except WrongValues as rejection:
                        smallest, found = smaller, rejection
        values = f"{found.element} is {found.failure.got}, not {found.failure.expected}"
        return wrong.failure.model_copy(update={"smallest": f"{smallest}: {values}"})

    def _out_of_reach(self, case: Case) -> str:
        if case.dtype not in self.planner.device_limits.dtypes:
            return f"in {case.dtype}, which Triton's interpreter gets wrong"
        return f"too large for {'the interpreter' if self.is_interpreted else 'this runner'}"

    def _blame(self, case: Case, raised: RemoteException) -> Exception:
        if raised.wants_gpu and self.is_interpreted:
            return CannotJudge(f"The kernel's Python code needs a real GPU: {raised.located}")
        problem = f"The call raised inside its envelope: {raised.message}"
        if raised.message.startswith(("CompilationError", "CompileTimeAssertionFailure", "CompileError")):
            problem = raised.message  # Triton compiles at the first call.
        return CallRaised(Failure(problem=problem, case=str(case), where=raised.where, detail=raised.traceback))


def unjudged_lines(counts: Mapping[str, int]) -> list[str]:
    """Say how many cases were left unjudged for each reason."""
    return [f"{count} case{'s' * (count > 1)} {reason}" for reason, count in counts.items()]


@contextmanager
def attributed_to(case: Case) -> Iterator[None]:
    """Add the case to a Rejection that is raised in the block, such as when the process hangs or dies."""
    try:
        yield
    except Rejection as rejection:
        raise Rejection(rejection.failure.model_copy(update={"case": str(case)})) from None
