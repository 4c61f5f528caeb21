"""Finds what a seat changes in a step: the smallest regions of whole kernels that differ between two profiles.

Kernels are matched by name, in order. What is left over on either side is a region, and so takes in the neighbours that
the engine had fused with the operator, and any copy that the seat adds. Kernels that overlap with a region keep their
names, but not their times, so what they gain or lose counts too.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, product
from math import ceil, inf
from typing import Literal, NamedTuple

from pydantic import FiniteFloat
from rapidfuzz.distance import Indel

from kernels.targets import Workload
from runner.results.breakdown import KernelTime
from runner.system.records import Record, Text

Phase = Literal["prefill", "decode"]
_UNLIKE = 0.1
"""Times that differ by less than this fraction may be those of one kernel."""
_LEAST_STEP_TOKENS = 2048
"""The fewest tokens that vLLM takes in a step by default, on any card."""


class Kernel(NamedTuple):
    name: Text
    start_us: FiniteFloat
    end_us: FiniteFloat
    launch: int
    """The launch's correlation id, which all the kernels of one graph replay share."""
    stream: int = 0


class Step(Record):
    phase: Phase
    kernels: list[Kernel]


@dataclass(frozen=True)
class Region:
    head: tuple[str, ...]
    candidate: tuple[str, ...]
    head_us: float
    candidate_us: float
    neighbours_us: float = 0
    """How much longer the kernels that overlap with it take on the candidate's side. It may be negative."""


def regions(head: Step, candidate: Step, own: Collection[str]) -> list[Region]:
    """Return the regions that differ, where `own` names the submission's kernels."""
    names = [[plain_name(kernel.name) for kernel in step.kernels] for step in (head, candidate)]
    spans, found = differing(head, candidate, own), []
    for (theirs, ours), neighbours in zip(spans, _neighbours(head.kernels, candidate.kernels, spans), strict=True):
        times = microseconds(head.kernels, theirs), microseconds(candidate.kernels, ours)
        found.append(Region(tuple(names[0][theirs]), tuple(names[1][ours]), *times, neighbours))
    return found


def differing(head: Step, candidate: Step, own: Collection[str]) -> list[tuple[slice, slice]]:
    """Return where each region lies on both sides. Kernels in `own` match nothing: an accepted one may share a name."""
    theirs, ours = ([plain_name(kernel.name) for kernel in step.kernels] for step in (head, candidate))
    marks = {name: f"\0{name}" if is_own(name, own) else name for name in set(ours)}
    blocks = Indel.opcodes(theirs, [*map(marks.get, ours)]).as_matching_blocks()
    pairs = [[-1, -1], *([each.a + at, each.b + at] for each in blocks for at in range(each.size))]
    pairs.append([len(theirs), len(ours)])
    _pair_by_time(pairs, (theirs, ours), (added_times(head.kernels), added_times(candidate.kernels)))
    spans = [(slice(a[0] + 1, b[0]), slice(a[1] + 1, b[1])) for a, b in pairwise(pairs)]
    return [sides for sides in spans if any(each.start < each.stop for each in sides)]


def _pair_by_time(pairs: list[list[int]], names: Sequence[list[str]], times: Sequence[list[float]]) -> None:
    """Move a match to another kernel of that name beside it, if the other's time is much more like its partner's.

    Products of different sizes often have one name. By names alone, the one that was replaced could pass for the next.
    """
    inner = range(1, len(pairs) - 1)
    for at, side in product([*reversed(inner), *inner], (0, 1)):
        own, wanted = pairs[at][side], times[1 - side][pairs[at][1 - side]]
        free = range(pairs[at - 1][side] + 1, pairs[at + 1][side])
        alike = [each for each in free if names[side][each] == names[side][own]]
        gap, best = min((abs(times[side][each] - wanted), each) for each in alike)
        if abs(times[side][own] - wanted) > gap + _UNLIKE * wanted:
            pairs[at][side] = best


def totals(found: Sequence[Region]) -> tuple[float, float]:
    """Return the head's time and the candidate's. The side on which the neighbours are slower is charged for that."""
    slower = sum(region.neighbours_us for region in found)
    head, candidate = sum(region.head_us for region in found), sum(region.candidate_us for region in found)
    return head + max(-slower, 0), candidate + max(slower, 0)


def _neighbours(
    head: Sequence[Kernel], candidate: Sequence[Kernel], spans: Sequence[tuple[slice, slice]]
) -> Iterator[float]:
    """Yield for each region how much longer its neighbours take on the candidate's side.

    A neighbour is a kernel of both sides that overlaps with the region, or with another neighbour, on either side. It
    may start earlier, find its weights prefetched, or lose bandwidth. None counts for two regions.
    """
    early, added = [_start_early(head), _start_early(candidate)], [added_times(head), added_times(candidate)]

    def overlaps(theirs: int, ours: int) -> bool:
        return early[0][theirs] or early[1][ours]

    def longer(theirs: int, ours: int, *, follows_a_region: bool) -> float:
        found = added[1][ours] - added[0][theirs]
        if follows_a_region:  # The gap before it is the region's.
            found -= microseconds(candidate, slice(ours, ours)) - microseconds(head, slice(theirs, theirs))
        return found

    taken = 0
    for number, (theirs, ours) in enumerate(spans):
        total, shift, at = 0.0, ours.start - theirs.start, theirs.start
        while at > taken and overlaps(at, at + shift):
            at -= 1
            total += longer(at, at + shift, follows_a_region=bool(number) and at == spans[number - 1][0].stop)
        shift, at = ours.stop - theirs.stop, theirs.stop
        while at < (spans[number + 1][0].start if number + 1 < len(spans) else len(head)) and overlaps(at, at + shift):
            total += longer(at, at + shift, follows_a_region=at == theirs.stop)
            at += 1
        taken = at
        yield total


def _start_early(kernels: Sequence[Kernel]) -> list[bool]:
    """Tell for each kernel, and for the place after the last, if it starts while an earlier one still runs."""
    busy_until = accumulate((kernel.end_us for kernel in kernels), max, initial=-inf)
    return [kernel.start_us < until for kernel, until in zip(kernels, busy_until, strict=False)] + [False]


def added_times(kernels: Sequence[Kernel]) -> list[float]:
    """Return the time by which each kernel lengthens the step. Inside a replay that includes the gap before it."""
    times, clock = [], -inf
    for index, kernel in enumerate(kernels):
        if not index or kernel.launch != kernels[index - 1].launch:
            clock = max(clock, kernel.start_us)
        times.append(max(kernel.end_us - clock, 0))
        clock = max(clock, kernel.end_us)
    return times


def profiled(workload: Workload, decode_steps: int) -> Workload:
    """Cut the workload so that it still has this many decode steps of the whole batch.

    Long prompts are read over several steps, in which the first requests already decode.
    """
    return workload.cut_to(decode_steps + ceil(workload.concurrency * workload.prompt_tokens / _LEAST_STEP_TOKENS))


def before_draining(steps: Sequence[Step], decode_steps: int) -> list[Step]:
    """Return the steps of a `profiled` workload without those in which its first requests have ended."""
    decoded = accumulate(step.phase == "decode" for step in steps)
    return [step for step, count in zip(steps, decoded, strict=True) if step.phase != "decode" or count <= decode_steps]


def weighted(steps: Sequence[Step], decode_steps: int) -> list[tuple[Step, float]]:
    """Pair each profiled step with the number of steps that it stands for, in a block of this many decode steps."""
    each_decode = decode_steps / max(sum(step.phase == "decode" for step in steps), 1)
    return [(step, each_decode if step.phase == "decode" else 1) for step in steps]


def kernel_times(steps: Sequence[Step], decode_steps: int) -> list[KernelTime]:
    """Return each kernel's time in a block of this many decode steps, from its prefill and its first decode steps."""
    calls, total, waiting = (defaultdict[str, float](float) for _ in range(3))
    busy_until: dict[int, float] = {}
    for step, times in weighted(steps, decode_steps):
        for name, start, end, _, stream in step.kernels:
            before = busy_until.get(stream, start)
            calls[name] += times
            total[name] += times * max(end - start, 0)
            waiting[name] += times * max(min(before, end) - start, 0)
            busy_until[stream] = max(before, end)
    return [
        KernelTime(name=name, operator=None, calls=round(calls[name]), total_us=total[name], waiting_us=waiting[name])
        for name in sorted(total, key=total.__getitem__, reverse=True)
    ]


def is_own(name: str, own: Collection[str]) -> bool:
    """Tell if a profiled kernel is one of `own`. A profile adds a CUDA kernel's namespace and arguments to its name."""
    return any(name == each or re.search(rf"(?<!\w){re.escape(each)}(?!\w)", name) for each in own)


def group_alike(found: Sequence[Region]) -> Iterator[list[Region]]:
    """Group the regions that have the same kernels, as the regions of successive layers do."""
    groups = defaultdict[object, list[Region]](list)
    for region in found:
        groups[region.head, region.candidate].append(region)
    yield from groups.values()


def plain_name(name: str) -> str:
    """Strip the number that Inductor gives a kernel, since a seat shifts those numbers."""
    return re.sub(r"_\d+$", "", name) if name.startswith("triton_") else name


def microseconds(kernels: Sequence[Kernel], span: slice) -> float:
    """Return the time from the end of the kernel before the span to the start of the next, counting overlap once.

    A gap counts only inside a replay. Between two launches it is the host's, and the profiler widens it.
    """
    before = kernels[max(span.start - 4, 0) : span.start]  # An early launch may outlast the kernel after it.
    clock, total = max((each.end_us for each in before), default=-inf), 0.0
    for index in range(span.start, min(span.stop + 1, len(kernels))):
        kernel = kernels[index]
        if not index or kernel.launch != kernels[index - 1].launch:
            clock = max(clock, kernel.start_us)
        until = kernel.end_us if index < span.stop else kernel.start_us
        total, clock = total + max(until - clock, 0), max(clock, until)
    return total
