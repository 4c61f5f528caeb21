"""Time each shipped example from `manifest` to `controls`, with and without compiling.

python -m benchmarks.ladder_speed [OPERATOR/EXAMPLE ...] [--at-once N]

The peer is a process that only imports torch and Triton, which any verifier must pay for.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.corpus import EXAMPLES
from kernels.targets import H100, TARGETS
from runner.hardware import machine
from runner.ladder.run import run_ladder
from runner.ladder.rungs import RUNGS
from runner.results.evidence import Status

_THROUGH = RUNGS.index("controls") + 1


def time_ladder(name: str, cache: str) -> tuple[float, str]:
    """Time one example. Like a runner's job, this runs in a fresh fork of a process that has imported torch."""
    kernel, started = EXAMPLES[name], time.monotonic()
    target = TARGETS[kernel.manifest.claim.target]
    evidence = list(run_ladder(kernel, target, through="controls", seed=1, cache=Path(cache)))[:_THROUGH]
    others = (f"{record.rung} {record.status}: {record.summary}" for record in evidence if record.status != Status.PASS)
    return time.monotonic() - started, next(others, "pass")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="*", metavar="OPERATOR/EXAMPLE", default=list(EXAMPLES))
    parser.add_argument("--at-once", type=int, default=1, help="ladder runs that share the machine")
    options = parser.parse_args()
    started = time.monotonic()
    subprocess.run([sys.executable, "-c", "import torch, triton"], check=True)
    peer = time.monotonic() - started
    print(f"On {machine.device_for(H100).name}, {options.at_once} at once. The peer takes {peer:.1f} s.")
    with tempfile.TemporaryDirectory() as root:
        jobs = [(name, tempfile.mkdtemp(dir=root)) for name in options.examples]
        with multiprocessing.get_context("fork").Pool(options.at_once, maxtasksperchild=1) as pool:
            cold, warm = (pool.starmap(time_ladder, jobs, chunksize=1) for _ in range(2))
    print(f"{'example':28}{'compiling':>10}{'compiled':>10}{'× peer':>8}")
    for name, (first, _), (second, result) in zip(options.examples, cold, warm, strict=True):
        print(f"{name:28}{first:8.1f} s{second:8.1f} s{second / peer:8.1f}  {result}")


if __name__ == "__main__":
    main()
