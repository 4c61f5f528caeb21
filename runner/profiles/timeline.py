"""Builds the step breakdown of a profile that says when each kernel ran."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np

from runner.profiles import attribution, cpu, engines, naming, spans
from runner.profiles.attribution import NO_STEP, Labels, Launches, Steps
from runner.profiles.limits import ProfileError
from runner.profiles.recording import GpuEvents, Recording
from runner.profiles.spans import Spans, unpack
from runner.profiles.sweep import SweepTotals, sweep
from runner.results.breakdown import PARTS, KernelTime, OperatorShare, Part, Phase, StepBreakdown
from runner.results.ceiling import Interval

_PREFILL, _DECODE, _MIXED = range(len(engines.STEPS))


def breakdown(source: Literal["kineto", "nsys"], recording: Recording, device_names: dict[str, str]) -> StepBreakdown:
    gpus = {device: gpu for device, gpu in recording.gpus.items() if gpu.kernels or gpu.transfers}
    notes = []
    if gpus:
        recording.cpu_ops = bytearray()
        busiest = max(sorted(gpus), key=lambda device: _total_us(unpack(gpus[device].kernels)))
        gpu = gpus[busiest]
        kernels, launched = unpack(gpu.kernels), unpack(recording.launches)
        streams = np.frombuffer(gpu.streams, np.uint16)
        # ROCm numbers its devices one way in events and another in their list.
        device = device_names.get(busiest) or next(iter(device_names.values()), "")
        if len(gpus) > 1:
            notes.append(
                f"The profile holds {len(gpus)} GPUs. The step and the shares are those of the busiest, device "
                f"{busiest}. The list of kernels and their summed time cover them all."
            )
    else:
        gpu, device, (kernels, launched) = GpuEvents(), "CPU", cpu.pseudo_kernels(recording)
        streams = np.zeros(len(kernels), np.uint16)
        notes.append("The trace has no GPU events, so the outermost PyTorch operators on the CPU stand in for kernels.")
    transfers, host, launches = unpack(gpu.transfers), unpack(recording.host), Launches(launched)

    # An engine's host runs ahead of the device, which meanwhile does earlier work that the trace may not hold.
    bounding = [kernels, transfers, host] if recording.is_from_headroom or not gpus else [kernels, transfers]
    start = min(group["start"].min(initial=np.inf) for group in bounding)
    end = max(group["end"].max(initial=-np.inf) for group in bounding)
    if not end > start:
        raise ProfileError("The trace has no kernel or operator that took any time. Record CPU and CUDA activities.")

    names, scopes = [str(name) for name in recording.names], unpack(recording.scopes)
    by_name = np.array([naming.LABELS.index(naming.of_kernel(name)) for name in names], np.uint8)
    steps = attribution.steps(unpack(recording.steps), unpack(gpu.steps), [kernels, transfers], launches)
    labels, orphans = attribution.operators(kernels, by_name, scopes, launches, steps)
    totals = sweep(kernels, streams, labels, transfers, host, steps, (start, end))

    others = [unpack(other.kernels) for other in gpus.values() if other is not gpu]
    labelled = [(group, attribution.operators(group, by_name, scopes, launches, steps)[0]) for group in others]
    unmarked = {part for label, part in enumerate(engines.HOST_PARTS) if not (host["label"] == label).any()}
    notes += _notes(totals, steps, unmarked, end - start)
    if len(host) and host["start"].min() < start:
        notes.append("The breakdown runs from the device's first work to its last. Host work before that is left out.")
    if orphans and len(scopes):
        notes.append(
            f"Kernels known by name alone, as their launch is not in the trace: {orphans:,} of {len(kernels):,}."
        )
    times = _kernels([(kernels, labels), *labelled], names, by_name, totals)
    return StepBreakdown(
        source=source,
        device=device,
        kernel_us=round(sum(_total_us(unpack(gpu.kernels)) for gpu in gpus.values()), 3),
        phases=list(_phases(totals, steps, unmarked, recording.profiler_steps)),
        operators=sorted(_operators(totals, labels, end - start), key=lambda operator: -operator.ceiling),
        kernels=sorted(times, key=lambda kernel: -kernel.total_us),
        notes=notes,
        longest_gap_us=round(float(totals.longest_idle), 3),
    )


def _total_us(group: Spans) -> float:
    return float(sum((group["end"][batch] - group["start"][batch]).sum() for batch in spans.batches(group)))


def _phases(totals: SweepTotals, steps: Steps, unmarked: set[Part], profiler_steps: int) -> Iterator[Phase]:
    is_marked = (steps.kinds != NO_STEP).any()
    phases = {"prefill": [_PREFILL, _MIXED], "decode": [_DECODE], "other" if is_marked else "all": [NO_STEP]}
    for name, kinds in phases.items():
        seconds = {part: totals.critical[part][kinds].sum() / 1e6 for part in PARTS if part not in unmarked}
        overlapped = {part: us / 1e6 for part in PARTS if (us := totals.overlapped[part][kinds].sum())}
        count = {"all": profiler_steps, "other": 0}.get(name, int(np.isin(steps.kinds, kinds).sum()))
        if any(seconds.values()):
            yield Phase(name=name, steps=count or None, seconds=seconds, overlapped=overlapped)


def _operators(totals: SweepTotals, labels: Labels, wall_us: float) -> Iterator[OperatorShare]:
    for label, operator in enumerate(naming.LABELS):
        if operator and (calls := np.count_nonzero(labels == label)):
            share = Interval(*np.minimum(totals.operators[label] / wall_us, 1).tolist())
            yield OperatorShare(operator=operator, share=share, method="profile", calls=int(calls))


def _kernels(
    labelled: list[tuple[Spans, Labels]], names: list[str], by_name: Labels, totals: SweepTotals
) -> Iterator[KernelTime]:
    """Yield the time of each kernel name. One that served several operators keeps its name's label, with a split."""
    calls = np.zeros(len(names), np.intp)
    split: defaultdict[int, defaultdict[str | None, float]] = defaultdict(lambda: defaultdict(float))
    for kernels, labels in labelled:
        for batch in spans.batches(kernels):
            group = kernels[batch]
            calls += np.bincount(group["label"], minlength=len(names))
            pairs, places = np.unique(group["label"] * len(naming.LABELS) + labels[batch], return_inverse=True)
            for pair, us in zip(pairs.tolist(), np.bincount(places, group["end"] - group["start"]), strict=True):
                name, label = divmod(pair, len(naming.LABELS))
                split[name][naming.LABELS[label]] += us
    for name, parts in split.items():
        is_split = len(parts) > 1
        yield KernelTime(
            name=names[name],
            operator=naming.LABELS[by_name[name]] if is_split else next(iter(parts)),
            calls=int(calls[name]),
            total_us=round(sum(parts.values()), 3),
            split_us={operator: round(us, 3) for operator, us in parts.items() if operator and is_split},
            waiting_us=round(totals.waiting.get(name, 0), 3),
        )


def _notes(totals: SweepTotals, steps: Steps, unmarked: set[Part], wall_us: float) -> Iterator[str]:
    if (steps.kinds == NO_STEP).all():
        yield "The profile does not mark its steps as prefill or decode, so they are shown together."
    elif steps.kinds[0] == NO_STEP:
        yield "“Other” is work that was launched before the first marked step."
    if mixed := np.count_nonzero(steps.kinds == _MIXED):
        yield f"Steps that mix prefill with decode count as prefill. Such steps here: {mixed:,}."
    if unmarked:
        parts = ", ".join(part for part in PARTS if part in unmarked)
        yield f"Not marked in the profile: {parts}. Where the device waited for these, the time is under gaps."
    if (waiting := sum(totals.waiting.values())) > wall_us / 100:
        yield (
            f"Kernels that were launched early waited {waiting / 1e3:,.3f} ms for the one before them on their stream. "
            "That is in the summed kernel time, and in no operator's share."
        )
    if totals.longest_idle > wall_us / 2:
        yield (
            f"One gap of {totals.longest_idle / 1e3:,.3f} ms is {totals.longest_idle / wall_us:.0%} of the profile. "
            "It may be a stall, or work that was cut from the trace. Record more steps to tell."
        )
