"""Time the shipped examples from `manifest` to `controls`, one at a time, and give the median.

python -m benchmarks.ladder_speed [OPERATOR/EXAMPLE ...] [--seconds S] [--cached]

The examples are those that run on this machine's GPU or, without one, on its CPU. They go in a shuffled order, and a
run that has begun is always counted, so stopping early leaves a fair sample. The peer is a process that only imports
torch and Triton, which any verifier must pay for.
"""

import argparse
import math
import multiprocessing
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.corpus import EXAMPLES
from kernels.languages import LANGUAGES
from kernels.targets import H100, TARGETS
from runner.hardware import machine
from runner.ladder.run import run_ladder
from runner.ladder.rungs import RUNGS
from runner.results.evidence import Evidence, Status

_THROUGH = RUNGS.index("controls") + 1


def time_ladder(name: str, cache: Path) -> tuple[float, list[Evidence]]:
    """Time one example. Like a runner's job, this runs in a fresh fork of a process that has imported torch."""
    kernel, started = EXAMPLES[name], time.monotonic()
    evidence = list(run_ladder(kernel, TARGETS[kernel.manifest.claim.target], through="controls", cache=cache))
    return time.monotonic() - started, evidence[:_THROUGH]


def _shuffled_examples(device: machine.Device) -> list[str]:
    names = [
        name
        for name, kernel in EXAMPLES.items()
        if machine.device_for(TARGETS[kernel.manifest.claim.target].hardware) == device
        and kernel.manifest.language in machine.languages()
        and (device != machine.cpu() or LANGUAGES[kernel.manifest.language].on_cpu)
    ]
    return random.Random(0).sample(names, len(names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", metavar="OPERATOR/EXAMPLE")
    parser.add_argument("--seconds", type=float, default=math.inf, help="begin no further example after this long")
    parser.add_argument("--cached", action="store_true", help="time a second run, which finds its code compiled")
    options, device, started = parser.parse_args(), machine.device_for(H100), time.monotonic()
    subprocess.run([sys.executable, "-c", "import torch, triton"], check=True)
    print(f"On {device.name}. The peer takes {time.monotonic() - started:.1f} s.", flush=True)
    names, passed = options.examples or _shuffled_examples(device), []
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for name in names:
            if time.monotonic() - started > options.seconds:
                break
            with tempfile.TemporaryDirectory() as cache:
                for _ in range(1 + options.cached):
                    seconds, evidence = pool.apply(time_ladder, (name, Path(cache)))
            rungs = ", ".join(f"{record.rung} {record.seconds:.1f}" for record in evidence)
            print(f"{name:40}{seconds:6.1f} s: {rungs}", flush=True)
            if stop := next((record for record in evidence if record.status is not Status.PASS), None):
                print(f"    Not counted. {stop.rung} {stop.status}: {stop.summary}", flush=True)
            else:
                passed.append(seconds)
    if not passed:
        sys.exit("No example passed, so there is no median.")
    print(f"Median {statistics.median(passed):.1f} s and slowest {max(passed):.1f} s, of {len(passed)} in {len(names)}")


if __name__ == "__main__":
    main()
