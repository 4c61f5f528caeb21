"""Repeats a call in a child, times it by the supervisor's clock, and checks what the repeats computed."""

import time
from dataclasses import dataclass, replace

from kernels.cases import Case
from kernels.targets import Hardware
from runner.correctness.candidate import attributed_to
from runner.correctness.checker import Checker
from runner.sandbox.messages import CallOverhead, Trace, unpack
from runner.sandbox.process import Child
from runner.system.errors import Failure, Rejection


@dataclass(frozen=True)
class StagedCall:
    """A call that a child holds ready. On a GPU, `calls` of it are captured in one graph, on a side stream."""

    child: Child
    checker: Checker
    case: Case
    slot: int
    calls: int
    copies: int = 1
    as_peer: bool = False

    def __post_init__(self) -> None:
        call, tensors = self.checker.oracle.request(self.case)
        options = {"slot": self.slot, "calls": self.calls, "copies": self.copies, "as_peer": self.as_peer}
        with attributed_to(self.case):
            reply = self.child.call("stage", tensors, call=call.model_dump(), **options)
        if reply.result and (trace := self.child.parse(Trace, reply.result)).library_calls:
            self.checker.check_dispatch(self.case, trace)

    def refill(self, when: str) -> Case:
        """Write new values into the same buffers and poison the outputs. Return the case that has those values."""
        fresh = replace(self.case, name=f"{self.case.name}, {when}")
        call, tensors = self.checker.oracle.request(fresh)
        with attributed_to(fresh):
            self.child.call("refill", tensors, slot=self.slot, call=call.model_dump())
        return fresh

    def clock(self, count: int, *, calling: bool = True) -> float:
        """Time `count` repeats. Without `calling`, they only write the inputs that the call overwrites."""
        with attributed_to(self.case):
            self.child.synchronize()
            start = time.perf_counter()
            self.child.call("repeat", slot=self.slot, count=count, calling=calling)
            return time.perf_counter() - start

    def cost(self) -> CallOverhead:
        with attributed_to(self.case):
            return self.child.parse(CallOverhead, self.child.call("cost", slot=self.slot).result)

    def check(self, fresh: Case) -> None:
        with attributed_to(fresh):
            outputs = unpack(self.child.call("result", slot=self.slot).tensors)
        self.checker.check_values(fresh, outputs)


def check_floor(case: Case, bytes_moved: float, flops: float, seconds: float, hardware: Hardware) -> None:
    """Reject a time that beats the data sheet, on arithmetic or on the bytes that the cache cannot hold."""
    if hardware.peak_bandwidth is None or hardware.peak_flops is None:
        return
    floor, limit = max(
        ((bytes_moved - hardware.cache_bytes) / hardware.peak_bandwidth, "the memory allows"),
        (flops / hardware.peak_flops, "the tensor cores allow"),
    )
    if seconds < floor:
        problem = f"The timed calls are faster than {limit}, so some of them did not do the work."
        times = {"expected": f"at least {floor * 1e6:,.2f} µs", "got": f"{seconds * 1e6:,.2f} µs"}
        raise Rejection(Failure(problem=problem, case=str(case), **times))
