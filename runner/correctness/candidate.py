"""The submitted kernel as the correctness rungs see it: something to try cases on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from torch import Tensor

from kernels.cases import Case
from kernels.planner import Planner
from runner.correctness.checker import Checker
from runner.results.evidence import Outcome, Status, Table
from runner.sandbox.messages import Call, Observation, RemoteException, Trace, unpack
from runner.system.errors import CallRaised, CannotJudge, Failure, ReferenceUnavailable, Rejection, WrongValues

OUT_OF_REACH = "No case inside the envelope can be judged on this runner."
_SHRINKING_TRIES = 24


class Executor(Protocol):
    """Where a kernel runs: a confined child or, for a control, this process."""

    def probe(
        self, method: str, call: Call, tensors: Mapping[str, Tensor], **options: Any
    ) -> tuple[Observation, dict[str, Tensor]]: ...


@dataclass(frozen=True)
class Candidate:
    executor: Executor
    compiler: Executor
    """The same, unless the executor is Triton's interpreter."""
    checker: Checker
    planner: Planner
    can_hold_back: bool = True
    """Whether its launches can be kept from running."""
    _rehearsed: dict[str, Trace] = field(default_factory=dict)

    @property
    def is_interpreted(self) -> bool:
        return self.executor is not self.compiler

    def dry_run(self, case: Case) -> Trace:
        """Make the call with its launches compiled and held back."""
        if repr(case) not in self._rehearsed:
            with attributed_to(case):
                seen, _ = self.compiler.probe("dry_run", *self.checker.oracle.request(case, hollow=True))
            if seen.raised:
                raise self._blame(case, seen.raised)
            self._rehearsed[repr(case)] = seen.trace
        return self._rehearsed[repr(case)]

    def observe(self, case: Case) -> tuple[Observation, tuple[Tensor, ...]]:
        """Make the call, and judge everything but the outputs' values."""
        with attributed_to(case):
            seen, tensors = self.executor.probe("observe", *self.checker.oracle.request(case), launch=True)
        if not seen.raised:
            self.checker.check_dispatch(case, seen.trace)
            self.checker.check_side_effects(case, seen, tensors)
        elif case.is_inside(self.checker.envelope):
            if seen.raised.in_interpreter:
                self.dry_run(case)
                raise CannotJudge(f"The kernel compiles, but Triton's interpreter raised {seen.raised.message}")
            raise self._blame(case, seen.raised)
        return seen, unpack(tensors)

    def without_launches(self, case: Case) -> tuple[Tensor, ...]:
        with attributed_to(case):
            return unpack(self.executor.probe("observe", *self.checker.oracle.request(case), launch=False)[1])

    def check_case(self, case: Case) -> tuple[str, str]:
        """Judge one call in full. Returns its result, and any remark of the contract's."""
        seen, outputs = self.observe(case)
        if seen.raised:
            return "raised, outside the envelope", ""
        try:
            used = self.checker.check_values(case, outputs)
        except Rejection as rejection:
            if case.is_inside(self.checker.envelope):
                raise
            problem = "Outside its envelope the kernel must raise or be right, and it returned a wrong result."
            raise Rejection(rejection.failure.model_copy(update={"problem": problem})) from None
        fallback = ", by the announced fallback" if seen.trace.library_calls else ""
        return f"right, using {used:.0%} of the tolerance{fallback}", self.checker.oracle.remark(case, outputs)

    def check_cases(self, cases: Iterable[Case], summary: str) -> Outcome:
        """Try each case within reach. `summary` may hold {count}, and {s} for its plural."""
        rows, remarks, unjudged, obstacles, judged_inside = [], [], Counter[str](), [], False
        for case in cases:
            is_inside = case.is_inside(self.checker.envelope)
            if not self.planner.judges(case):
                unjudged[self._out_of_reach(case)] += is_inside
                continue
            try:
                result, remark = self.check_case(case)
            except WrongValues as rejection:
                raise Rejection(self._with_smallest(case, rejection.failure)) from None
            except CannotJudge as obstacle:
                obstacles.append(str(obstacle))
                unjudged[f"stopped by this: {obstacle}"] += 1
            except ReferenceUnavailable as why:
                unjudged[f"that the author's reference cannot answer: {why}"] += is_inside
            else:
                rows.append([str(case), result])
                remarks += [remark] * bool(remark)
                judged_inside |= is_inside
        left = [f"{count} case{'s' * (count > 1)} {reason}" for reason, count in unjudged.items() if count]
        tables = [Table(title="Cases", columns=["Case", "Result"], rows=rows)] if rows else []
        if obstacles or not judged_inside:
            reason = obstacles[0] if obstacles else OUT_OF_REACH
            return Outcome(status=Status.SKIPPED, summary=reason, unjudged=left, tables=tables)
        summary = summary.format(count=len(rows), s="s" * (len(rows) != 1))
        summary += ", in Triton's interpreter" * self.is_interpreted
        return Outcome(
            status=Status.PASS, summary="; ".join([summary, *remarks[:1]]) + ".", unjudged=left, tables=tables
        )

    def _with_smallest(self, case: Case, failure: Failure) -> Failure:
        """Halve one dimension after another for as long as the values stay wrong."""
        smallest, found, tries = case, failure, _SHRINKING_TRIES
        with suppress(Rejection, CannotJudge):  # Another fault, perhaps a crash. One is enough.
            for dim in sorted(case.dims, key=case.dims.__getitem__, reverse=True):
                while tries and not case.same_buffers and (smaller := self.planner.smaller(smallest, dim)):
                    tries -= 1
                    try:
                        self.check_case(smaller)
                        break
                    except (ReferenceUnavailable, ArithmeticError):  # Too small to have a sound reference.
                        break
                    except WrongValues as rejection:
                        smallest, found = smaller, rejection.failure
        place = found.where.partition(";")[0]
        return failure.model_copy(update={"smallest": f"{smallest}: {place} is {found.got}, not {found.expected}"})

    def _out_of_reach(self, case: Case) -> str:
        if case.dtype not in self.planner.reach.dtypes:
            return f"in {case.dtype}, which Triton's interpreter gets wrong"
        return f"too large for {'the interpreter' if self.is_interpreted else 'this runner'}"

    def _blame(self, case: Case, raised: RemoteException) -> Exception:
        if raised.wants_gpu and self.is_interpreted:
            return CannotJudge(f"The kernel's Python code needs a real GPU: {raised.message}")
        problem = f"The call raised inside its envelope: {raised.message}"
        return CallRaised(Failure(problem=problem, case=str(case), where=raised.where, detail=raised.traceback))


@contextmanager
def attributed_to(case: Case) -> Iterator[None]:
    """Say which case was running when a process hung or died."""
    try:
        yield
    except Rejection as rejection:
        raise Rejection(rejection.failure.model_copy(update={"case": str(case)})) from None
