"""Treats CPU operators as kernels, in a trace that has no GPU events."""

import numpy as np

from runner.profiles import spans
from runner.profiles.recording import Recording
from runner.profiles.spans import Spans


def pseudo_kernels(recording: Recording) -> tuple[Spans, Spans]:
    """Return the spans that count as kernels, and a launch for each, which is the span itself.

    They are the `kernel:` annotations, and the outermost operators that lie outside those and the host's parts.
    """
    ops, marked, host = map(spans.unpack, (recording.cpu_ops, recording.cpu_kernels, recording.host))
    found = [marked]
    for thread in np.unique(ops["key"]):
        own = spans.outermost(ops[ops["key"] == thread])
        covers = np.concatenate([marked[marked["key"] == thread], host[host["key"] == thread]])
        found.append(own[spans.depth(covers, own["start"]) == 0])
    recording.cpu_ops = bytearray()
    del ops
    kernels = np.concatenate(found)
    found.clear()
    launches = kernels.copy()
    launches["label"] = kernels["key"]
    launches["key"] = kernels["key"] = np.arange(len(kernels))
    return kernels, launches
