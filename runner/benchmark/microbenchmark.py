"""Times an operator in isolation at the served shapes, interleaving the head, the candidate and torch.compile."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import islice
from math import ceil

from kernels.targets import Target
from runner.benchmark.calls import ServedCall
from runner.benchmark.scenario import alternating
from runner.benchmark.timing import StagedCall
from runner.correctness.checker import Checker
from runner.sandbox.messages import CallOverhead
from runner.sandbox.process import Child
from runner.system.errors import InfrastructureError

HEAD, CANDIDATE, PEER = "head", "candidate", "torch.compile"

_ROUNDS = 12
_ROUND_SECONDS = 0.02
"""A round is long compared with a message's round trip, so the supervisor's clock can time it."""
_CACHES = 3
"""Inputs are cold once this many times the cache's size has been read since their last use."""
_CALLS_IN_A_GRAPH, _LARGE_BYTES = 100, 2**24


@dataclass(frozen=True)
class CallTimer:
    staged: StagedCall
    repeats: int
    """The number of repeats that fill a round."""
    cost: CallOverhead
    seconds: list[float] = field(default_factory=list)
    """The time of one call, in each round."""

    def add_round(self) -> None:
        writing = self.staged.clock(self.repeats, calling=False) if self.cost.is_in_place else 0
        whole = self.staged.clock(self.repeats)
        # A stall while the writing was timed must not make a time of zero, or less.
        self.seconds.append(max(whole - writing, whole / 10) / (self.repeats * self.staged.calls))


def time_isolated(
    sides: Mapping[str, Child],
    calls: Sequence[ServedCall],
    checker: Checker,
    target: Target,
    progress: Callable[[str], None],
    never_paused: Child | None = None,
) -> list[dict[str, CallTimer]]:
    """Time each call on each side. The torch.compile peer is left out where it fails to compile.

    An author's reference also makes the inputs, so its child is `never_paused`.
    """

    def awake(child: Child) -> AbstractContextManager[None]:
        return nullcontext() if child is never_paused else child.resumed()

    found: list[dict[str, CallTimer]] = [{} for _ in calls]
    for name, child in sides.items():
        progress(f"staging the operator alone: {name}")
        for index, call in enumerate(calls):
            with awake(child), suppress(*[InfrastructureError] * (name == PEER)):
                found[index][name] = _stage(
                    checker, target, child, call, index + len(calls) * (name == PEER), name == PEER
                )
    progress("timing the operator alone")
    for number, order in enumerate(islice(alternating(list(sides)), _ROUNDS), 1):
        for name in order:
            with awake(sides[name]):
                for timed in filter(None, (each.get(name) for each in found)):
                    # The first round and the last get new values, to check that timed calls are right.
                    fresh = timed.staged.refill(f"timed in round {number}") if number in (1, _ROUNDS) else None
                    timed.add_round()
                    if fresh and name == CANDIDATE:
                        timed.staged.check(fresh)
    for child in sides.values():
        with awake(child):
            child.call("unstage")
    return found


def _stage(checker: Checker, target: Target, child: Child, call: ServedCall, slot: int, as_peer: bool) -> CallTimer:
    size = call.work[0]
    # A model goes through all its layers' weights before it reads the first again. Activations were just written.
    copies = min(target.model.layers, ceil(_CACHES * target.hardware.cache_bytes / size)) if call.spec.cold else 1
    calls = copies * ceil((_CALLS_IN_A_GRAPH if size < _LARGE_BYTES else 8) / copies)
    staged = StagedCall(child, checker, call.case, slot, calls if target.hardware.is_gpu else copies, copies, as_peer)
    count = 1
    while (seconds := min(staged.clock(count) for _ in range(2))) < _ROUND_SECONDS / 4 and count < 2**20:
        count *= 4
    return CallTimer(staged, ceil(count * _ROUND_SECONDS / seconds), staged.cost())
