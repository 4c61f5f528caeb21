"""Profiles an engine's prefill and then its decode steps, and returns where their time goes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from kernels.traffic import Request
from runner import profiles
from runner.engine.transformers.batching import Engine
from runner.results.breakdown import KernelTime, StepBreakdown

_DECODE_STEPS = 32


def breakdown(engine: Engine, requests: list[Request], device: str) -> StepBreakdown:
    first = [request._replace(tokens=1) for request in requests]
    _profile(engine.generate(first), device)  # The profiler's own start is slow.
    prefill, prefill_steps = _profile(engine.generate(first), device), engine.steps
    events = engine.generate([each._replace(tokens=min(each.tokens + 1, _DECODE_STEPS)) for each in requests])
    list(islice(events, len(requests)))
    before = engine.steps
    decode = _profile(events, device)
    phases = [
        part.phases[0].model_copy(update={"name": name, "steps": steps})
        for part, name, steps in ((prefill, "prefill", prefill_steps), (decode, "decode", engine.steps - before))
    ]
    return StepBreakdown(
        source="survey", phases=phases, operators=[], kernels=_summed([*prefill.kernels, *decode.kernels])
    )


def _summed(kernels: list[KernelTime]) -> list[KernelTime]:
    groups = defaultdict[tuple[str, str | None], list[KernelTime]](list)
    for kernel in kernels:
        groups[kernel.name, kernel.operator].append(kernel)
    sums = [
        KernelTime(
            name=name,
            operator=operator,
            calls=sum(each.calls for each in group),
            total_us=sum(each.total_us for each in group),
            waiting_us=sum(each.waiting_us for each in group),
        )
        for (name, operator), group in groups.items()
    ]
    return sorted(sums, key=lambda kernel: -kernel.total_us)


def _profile(events: Iterator[object], device: str) -> StepBreakdown:
    trace = Path("trace.json")
    if device == "cuda":
        torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * (device == "cuda")]) as profiler:
        list(events)
    profiler.export_chrome_trace(str(trace))
    return profiles.read(trace)
