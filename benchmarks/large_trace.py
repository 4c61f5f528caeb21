"""Measure the peak memory and the speed of `headroom profile` on a large PyTorch trace.

python -m benchmarks.large_trace [--megabytes 1000] [--kernels-only]

The peer is ijson summing the kernels' durations and keeping nothing, which any streaming reader must pay for.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from portal.core.processes import runner_command

KERNEL_US = 4
_KERNELS = ("nvjet_tst_128x8_64x12_4x1_v_bz_TNT", "flash::flash_fwd_splitkv_kernel", "vllm::rms_norm_kernel", "mine")
_PER_STEP = 400

_PEER = """
import ijson, sys
events = ijson.items(open(sys.argv[1], "rb"), "traceEvents.item", use_float=True)
print(sum(event["dur"] for event in events if event.get("cat") == "kernel"))
"""
# A child's peak memory starts from its parent's, so the command is started from this small process.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Measurement:
    output: str
    progress: str
    seconds: float
    peak_megabytes: float


def write(path: Path, megabytes: float, *, kernels_only: bool = False) -> int:
    """Write a trace of eager steps on two streams, and return the number of kernels in it.

    With `kernels_only` every event is short and has to be kept, which is the worst case for memory.
    """
    with path.open("w") as file:
        size = file.write('{"traceEvents": [')
        for number in count(1):
            at, name = 1_400_000_000_000 + 5 * number, _KERNELS[number % len(_KERNELS)]
            host, ids = f'"ph":"X","pid":9,"tid":9,"ts":{at}', f'"args":{{"correlation":{number}}}'
            if number % _PER_STEP == 1:
                step = "decode" if number % (10 * _PER_STEP) > 1 else "prefill"
                size += file.write(f'{{"cat":"user_annotation","name":"{step}",{host},"dur":{5 * _PER_STEP}}},\n')
            if not kernels_only:
                size += file.write(
                    f'{{"cat":"python_function","name":"nn.Module: Qwen3MLP_{number % 36}",{host},"dur":3}},\n'
                    f'{{"cat":"cpu_op","name":"aten::mm",{host},"dur":2,"args":{{"Input Dims":[[8,512],[512,8]]}}}},\n'
                    f'{{"cat":"cuda_runtime","name":"cudaLaunchKernel",{host},"dur":1,{ids}}},\n'
                    f'{{"cat":"ac2g","name":"ac2g","ph":"s","id":{number},"pid":9,"tid":9,"ts":{at}}},\n'
                )
            size += file.write(
                f'{{"cat":"kernel","name":"{name}","ph":"X","pid":0,"tid":{number % 2},'
                f'"ts":{at + 2 + 2 * (number % 2)},"dur":{KERNEL_US},{ids}}}'
            )
            if size >= megabytes * 1e6:
                break
            size += file.write(",\n")
        file.write("]}")
    return number


def profile(path: Path) -> Measurement:
    return _measure(*runner_command("headroom", "profile", str(path), "--json"))


def _measure(command: Sequence[str], environment: dict[str, str] | None = None) -> Measurement:
    started = time.monotonic()
    metered = [sys.executable, "-c", _METER, *command]
    done = subprocess.run(metered, env=environment, capture_output=True, text=True, check=True)
    output, _, kibibytes = done.stdout.rstrip().rpartition("\n")
    return Measurement(output, done.stderr, time.monotonic() - started, int(kibibytes) * 1024 / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--kernels-only", action="store_true", help="the worst case for memory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        kernels = write(path, options.megabytes, kernels_only=options.kernels_only)
        ours, peer = profile(path), _measure([sys.executable, "-c", _PEER, str(path)])
    if not json.loads(ours.output)["kernel_us"] == float(peer.output) == kernels * KERNEL_US:
        sys.exit("The two readers disagree on the kernels' time.")
    print(f"{options.megabytes:,.0f} MB, {kernels:,} kernels")
    for name, measurement in (("profile", ours), ("ijson alone", peer)):
        print(f"{name:<12}{measurement.peak_megabytes:6.0f} MB at peak {measurement.seconds:7.1f} s")
    print(f"profile takes {ours.seconds / peer.seconds:.2f}× the peer's time")


if __name__ == "__main__":
    main()
