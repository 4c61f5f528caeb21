"""Operations on spans of time. They are packed at 24 bytes each, since a large trace has millions."""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

SPAN = np.dtype([("start", "f8"), ("end", "f8"), ("label", "u4"), ("key", "u4")])
"""Times are in microseconds. What the label and the key mean depends on the kind of span."""
pack = struct.Struct("ddII").pack

Spans = NDArray[np.void]
Times = NDArray[np.float64]
Streams = NDArray[np.uint16]

BATCH = 200_000
"""At most this many spans are worked on at once, so that temporary arrays stay small."""


def unpack(packed: bytearray) -> Spans:
    return np.frombuffer(packed, SPAN)


def batches(spans: Spans) -> Iterator[slice]:
    return (slice(first, first + BATCH) for first in range(0, len(spans), BATCH))


def depth(spans: Spans, times: Times) -> NDArray[np.intp]:
    """Count the spans that are open at each time."""
    begun, ended = (np.searchsorted(np.sort(spans[edge]), times, "right") for edge in ("start", "end"))
    return np.asarray(begun - ended)


def during(spans: Spans, start: float, end: float) -> Spans:
    return spans[(spans["start"] <= end) & (spans["end"] > start)]


def trim_early_launches(kernels: Spans, streams: Streams) -> Spans:
    """Move the start of each kernel that was launched early to the moment when it could begin to work.

    Such a kernel starts inside another of its stream and outlasts it, so it works from the other's end. A stream of 0
    is unknown, and its kernels are left as they are.
    """
    order = np.lexsort((kernels["end"], kernels["start"], streams))
    working = kernels.copy()
    for places in np.split(order, np.flatnonzero(np.diff(streams[order])) + 1):
        if len(places) and streams[places[0]]:
            free, later = np.maximum.accumulate(kernels["end"][places])[:-1], kernels[places[1:]]
            is_early = (later["start"] < free) & (free <= later["end"])
            working["start"][places[1:][is_early]] = free[is_early]
    return working


def outermost(spans: Spans) -> Spans:
    """Sort spans by time, and drop those that begin inside another."""
    spans = spans[np.lexsort((-spans["end"], spans["start"]))]
    keep = np.ones(len(spans), bool)
    keep[1:] = spans["start"][1:] >= np.maximum.accumulate(spans["end"])[:-1]
    return spans[keep]
