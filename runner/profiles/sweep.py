"""Sweeps along a timeline, and gives each instant to exactly one part of the step."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from runner.profiles import engines, naming, spans
from runner.profiles.attribution import NO_STEP, Labels, Steps
from runner.profiles.spans import Spans, Streams, Times
from runner.results.breakdown import PARTS, Part


@dataclass(frozen=True)
class SweepTotals:
    """The times that a sweep adds up, in microseconds."""

    critical: dict[Part, Times]
    """Each part's time on the critical path, for each kind of step."""
    overlapped: dict[Part, Times]
    operators: Times
    """Three times for each label: with shared instants split evenly, running by itself, and in all."""
    longest_idle: float
    waiting: dict[int, float]
    """How long the kernels that were launched early waited, by the number of their name."""


def sweep(
    kernels: Spans,
    streams: Streams,
    labels: Labels,
    transfers: Spans,
    host: Spans,
    steps: Steps,
    window: tuple[float, float],
) -> SweepTotals:
    critical, overlapped = ({part: np.zeros(NO_STEP + 1) for part in PARTS} for _ in range(2))
    operators, longest_idle = np.zeros((len(naming.LABELS), 3)), 0.0
    waiting = defaultdict[int, float](float)
    for start, end in _slices([kernels, transfers, host], window):
        is_here = (kernels["start"] < end) & (kernels["end"] > start)
        running, named = kernels[is_here], labels[is_here]
        copying, working = spans.during(transfers, start, end), spans.during(host, start, end)
        # Nothing begins or ends between two neighbouring edges.
        bounds = [group[edge] for group in (running, copying, working) for edge in ("start", "end")]
        edges = np.unique(np.clip(np.concatenate([[start, end], steps.starts, *bounds]), start, end))
        times, lengths = edges[:-1], np.diff(edges)
        kinds = steps.kind_at(times)

        depths: dict[Part, np.ndarray] = {
            "kernels": spans.depth(running, times),
            "transfers": spans.depth(copying, times),
        }
        is_busy = depths["kernels"] + depths["transfers"] > 0
        for label, part in enumerate(engines.HOST_PARTS):
            depths[part] = np.minimum(spans.depth(working[working["label"] == label], times), 1)
        depths["gaps"] = (~is_busy).astype(np.intp)
        is_free = np.ones(len(times), bool)
        for part, depth in depths.items():
            owns = is_free & (depth > 0)
            is_free &= ~owns
            critical[part] += np.bincount(kinds, lengths * owns, NO_STEP + 1)
            overlapped[part] += np.bincount(kinds, lengths * (depth - owns) * is_busy, NO_STEP + 1)
        # The host's parts may cut one idle stretch into pieces, which share a count of the busy ones before them.
        longest_idle = max(longest_idle, np.bincount(np.cumsum(is_busy), lengths * ~is_busy).max(initial=0))

        active = spans.trim_early_launches(running, streams[is_here])
        waits = np.bincount(running["label"], active["start"].clip(start, end) - running["start"].clip(start, end))
        for name in np.flatnonzero(waits).tolist():
            waiting[name] += waits[name]
        is_running = {label: spans.depth(active[named == label], times) > 0 for label in np.unique(named)}
        sharing = sum(is_running.values(), np.zeros(len(times), np.intp))
        for label, runs in is_running.items():
            own, among = lengths[runs], sharing[runs]
            operators[label] += (own / among).sum(), own[among == 1].sum(), own.sum()
    return SweepTotals(critical, overlapped, operators, longest_idle, waiting)


def _slices(every: list[Spans], window: tuple[float, float]) -> Iterator[tuple[float, float]]:
    """Cut the window into slices in each of which about one batch of spans begins."""
    stride = 100
    sample = np.sort(np.concatenate([group["start"][::stride] for group in every]))
    cuts = np.clip(sample[:: max(spans.BATCH // stride, 1)][1:], *window)
    return pairwise(np.unique([*window, *cuts]).tolist())
