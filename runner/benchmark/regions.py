"""Finds what a seat changes in a step: the smallest regions of whole kernels that differ between two profiles.

Kernels are matched by name, in order. What is left over on either side is a region, and so takes in the neighbours that
the engine had fused with the operator, and any copy that the seat adds.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from math import ceil
from typing import Literal, NamedTuple

from pydantic import FiniteFloat
from rapidfuzz.distance import Indel

from kernels.targets import Workload
from runner.results.breakdown import KernelTime
from runner.system.records import Record, Text

Phase = Literal["prefill", "decode"]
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


def regions(head: Step, candidate: Step, own: Collection[str]) -> list[Region]:
    """Return the regions that differ. Kernels in `own` match nothing, as an accepted kernel may have the same name."""
    names = [[plain_name(kernel.name) for kernel in step.kernels] for step in (head, candidate)]
    marked = [f"\0{name}" if is_own(name, own) else name for name in names[1]]
    found = []
    for is_equal, run in groupby(Indel.opcodes(names[0], marked), key=lambda each: each.tag == "equal"):
        if not is_equal:
            edits = list(run)
            theirs, ours = slice(edits[0].src_start, edits[-1].src_end), slice(edits[0].dest_start, edits[-1].dest_end)
            times = microseconds(head.kernels, theirs), microseconds(candidate.kernels, ours)
            found.append(Region(tuple(names[0][theirs]), tuple(names[1][ours]), *times))
    return found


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
    clock, total = max((each.end_us for each in before), default=-float("inf")), 0.0
    for index in range(span.start, min(span.stop + 1, len(kernels))):
        kernel = kernels[index]
        if not index or kernel.launch != kernels[index - 1].launch:
            clock = max(clock, kernel.start_us)
        until = kernel.end_us if index < span.stop else kernel.start_us
        total, clock = total + max(until - clock, 0), max(clock, until)
    return total
