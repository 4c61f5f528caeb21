"""Test whether noise can fool the serving rung, with the head against itself, a simulation, and a 1% slowdown.

python -m benchmarks.noise qwen3-8b-h100
"""

import argparse
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from statistics import fmean, stdev, variance

from benchmarks.corpus.edits import example
from benchmarks.stopping import Noise, simulate
from kernels.submission import Submission
from kernels.targets import TARGETS, Target
from runner.ladder.engines.transformers.arms import Arms
from runner.ladder.engines.transformers.context import TransformersRun
from runner.results.evidence import Status, WorkloadRun
from runner.results.verdict import score

_OUTPUT_TOKENS = 32
_STARTED_TOGETHER = 7
_SLOWED_RUNS = 3
_KERNEL = """
import time, torch

def spin(seconds):
    if not torch.cuda.is_available():
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass
    elif seconds:
        torch.cuda._sleep(int(seconds * CYCLES))

if torch.cuda.is_available():
    start, end = torch.cuda.Event(True), torch.cuda.Event(True)
    for _ in range(3):
        start.record(), torch.cuda._sleep(10**8), end.record(), end.synchronize()
    CYCLES = 10**11 / start.elapsed_time(end)

def lm_head(x, weight):
    spin({seconds})
    return torch.nn.functional.linear(x, weight)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    target = TARGETS[options.target]
    tokens = min(target.workload.output_tokens, _OUTPUT_TOKENS)
    target = replace(target, workload=replace(target.workload, output_tokens=tokens))

    same = list(_runs(target, 0, 1 + target.margin, options.runs))
    print(f"The head passed against itself in {sum(score([run]).status is Status.PASS for run in same)} of {len(same)}")
    within = fmean(variance(map(float.__truediv__, run.seconds.head, run.seconds.other)) for run in same) ** 0.5
    total = stdev(run.gain.value for run in same)
    between = max(0.0, total**2 - fmean(within**2 / len(run.seconds.head) for run in same)) ** 0.5
    print(f"Standard deviation of a gain: {within:.3%} between pairs of blocks, {between:.3%} between starts")
    noise = Noise(within, between, block_seconds=fmean(fmean(run.seconds.head) for run in same))
    passes = simulate(target, noise, 1 + target.margin, trials=1000, is_speedup=True).shares[Status.PASS]
    print(f"In simulation a gain equal to the margin passes {passes:.1%}")

    step = fmean(fmean(run.seconds.head) for run in same) / tokens
    slowed = list(_runs(target, step / 100, 1, _SLOWED_RUNS))
    print(f"A 1% slowdown was detected in {sum(run.gain.high < 1 for run in slowed)} of {len(slowed)}")


def _runs(target: Target, delay: float, must_exceed: float, count: int) -> Iterator[WorkloadRun]:
    """Serve the head against its own LM head with a delay in each step. Every run has new processes."""
    # The wheel gives a CPU's calls only to a kernel that says that it is for one.
    if target.hardware.is_gpu:
        manifest = example("lm_head/triton").manifest
    else:
        manifest = example("rms_norm/c").manifest.model_copy(
            update={"operator": "lm_head", "entry": "kernel.py:lm_head"}
        )
    kernel = Submission({"kernel.toml": manifest.to_toml(), "kernel.py": _KERNEL.format(seconds=delay)})
    for first in range(0, count, _STARTED_TOGETHER):
        with ExitStack() as stack:
            runs = [
                stack.enter_context(closing(_Unchecked(kernel, target, secrets.randbits(48), lambda doing: None)))
                for _ in range(min(_STARTED_TOGETHER, count - first))
            ]
            _wait_for_imports([run.start_arms() for run in runs])
            while runs:
                with closing(runs.pop()) as run:
                    timed = run.measure_gain(must_exceed)
                print(f"{timed.gain} after {len(timed.seconds.head)} pairs, on {run.environment.device}", flush=True)
                yield timed


def _wait_for_imports(started: list[Arms]) -> None:
    for arms in started:
        arms.wait_for_imports()


class _Unchecked(TransformersRun):
    def require_own_hardware(self) -> None:
        """Skip this check, since the candidate is plain PyTorch whatever its manifest says."""


if __name__ == "__main__":
    main()
