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
