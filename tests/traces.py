"""Small synthetic profiles."""

import json
from pathlib import Path

import pytest

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public samples are not beside the project")

SUMMARY = """\
Time (%),Total Time (ns),Instances,Avg (ns),Name
75.0,3000000,1500,2000.0,"void vllm::rms_norm_kernel<c10::BFloat16, 8>(int)"
25.0,1000000,10,100000.0,nvjet_tst_128x8
"""


def event(category, name, start, duration, thread=1, **arguments):
    return {"ph": "X", "cat": category, "name": name, "ts": start, "dur": duration, "pid": 0, "tid": thread} | {
        "args": arguments
    }


def kernel(name, start, duration, **arguments):
    return event("kernel", name, start, duration, **arguments)


def mark(name, start, duration, **options):
    return event("user_annotation", name, start, duration, **options)


def launch(start, correlation, **options):
    return event("cuda_runtime", "cudaLaunchKernel", start, 1, correlation=correlation, **options)


def trace(*events, **more):
    return json.dumps({"traceEvents": events, **more})


STEP = {
    "my_fused_kernel<script>": 500,
    "nvjet_tst_128x8": 300,
    "flash_fwd_kernel": 100,
    "vllm::rms_norm_kernel": 60,
    "silu_and_mul_kernel": 40,
}
"""The microseconds of a step's kernels. No name tells the operator of four fifths of them."""


def timeline(times=STEP, gap=0, stall=0):
    """A trace of these kernels in a row, with a gap between each two, and a stall before the last."""
    events, start = [], 0
    for number, (name, us) in enumerate(times.items(), 1):
        events.append(kernel(name, start + stall * (number == len(times)), us))
        start += us + gap
    return trace(*events)


def kernel_sum(times=STEP, calls=None, total=None):
    rows = (
        f"{100 * us / (total or sum(times.values())):.1f},{us},{(calls or {}).get(name, 32)},{name}\n"
        for name, us in times.items()
    )
    return "Time (%),Total Time (us),Instances,Name\n" + "".join(rows)


def ncu(*launches):
    """A raw page, given each launch's name, microseconds and percentage of the peak bandwidth."""
    rows = (f"{number},{name},{us},{percent},1\n" for number, (name, us, percent) in enumerate(launches))
    return "ID,Kernel Name,Duration,Memory Throughput,Compute (SM) Throughput\n,,us,%,%\n" + "".join(rows)
