"""Time the tuned kernels against their fastest peers, at the served shapes and at large ones, in one run on one GPU.

python -m benchmarks.tuned_kernels [OPERATOR ...]

Liger joins in if liger-kernel is installed.
"""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from itertools import islice
from math import ceil
from pathlib import Path
from statistics import geometric_mean, median

import torch
from torch import Tensor

from benchmarks import peers
from kernels import operators, submission
from kernels.cases import Case
from kernels.contract import Kernel
from kernels.targets import TARGETS, Target
from runner.benchmark.scenario import alternating
from runner.child import roofline

OURS = "ours"
_ROUNDS, _ROUND_SECONDS = 6, 0.004
_LARGE: Mapping[str, list[dict[str, int]]] = {
    "rms_norm": [{"tokens": 2**15}, {"tokens": 2**20, "hidden": 128}],
    "add_rms_norm": [{"tokens": 2**14}],
    "qk_norm_rope": [{"tokens": 2**15}],
    "silu_mul": [{"tokens": 2**13}],
    "kv_cache_append": [{"tokens": 2**16}],
    "attention_decode": [{"context": 2**13}, {"tokens": 32, "context": 2**12}, {"tokens": 1, "context": 2**15}],
}
"""These dimensions replace those of the operator's first served shape. Each shape is several times the L2 cache."""


@dataclass(frozen=True)
class Row:
    operator: str
    target: Target
    case: Case

    @property
    def is_large(self) -> bool:
        return self.case.name == "large"

    @property
    def bytes_moved(self) -> int:
        return operators.spec(self.operator).work(self.case.dims, self.case.dtype, self.case.request_tokens)[0]

    def __str__(self) -> str:
        return f"{self.operator} {' × '.join(map(str, self.case.dims.values()))}"

    def inputs(self) -> dict[str, Tensor]:
        return operators.contract(self.operator).inputs(self.case, 0, "cuda")

    def timer(self, kernel: Kernel, inputs: Mapping[str, Tensor]) -> Callable[[], float]:
        """Return a function that times a call, replayed from a graph. Weights and caches are cold, as in the ladder."""
        contract, size = operators.contract(self.operator), self.bytes_moved
        copies = ceil(3 * self.target.hardware.cache_bytes / size) if contract.spec.cold else 1
        sets = [inputs, *({**inputs, **{n: inputs[n].clone() for n in contract.spec.cold}} for _ in range(copies - 1))]
        calls = [contract.arguments(self.case, each) for each in sets] * ceil((64 if size < 2**25 else 8) / copies)
        kernel(*calls[0])
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            for arguments in calls:
                kernel(*arguments)
        replays = ceil(_ROUND_SECONDS / _seconds(graph, 1))
        return lambda: _seconds(graph, replays) / len(calls)  # Referring to `calls` also keeps the copies alive.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", default=list(tuned()))
    chosen = [row for operator in parser.parse_args().operators for row in rows(operator)]
    torch.set_grad_enabled(False)
    with multiprocessing.get_context("fork").Pool(min(os.cpu_count() or 1, 12)) as pool:
        pool.map(_compile, chosen, chunksize=1)
        copy = roofline.measure("cuda", torch.bfloat16).bytes_per_second
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, copying {copy / 1e9:,.0f} GB/s")
        ratios = []
        for row in chosen:
            times = _measure(row, lambda: pool.apply(take_the_gpu))
            ours = times.pop(OURS)
            ratios += [min(times.values()) / ours] * (not row.is_large)
            against = ", ".join(f"{name} {times[name] * 1e6:,.2f}" for name in sorted(times, key=times.__getitem__))
            bandwidth = f"{row.bytes_moved / ours / copy:.0%} of the copy" * row.is_large
            print(f"{row!s:48}{ours * 1e6:8,.2f} µs {min(times.values()) / ours:6.2f}×  {against}  {bandwidth}")
    print(f"At the served shapes: {geometric_mean(ratios):.2f}× in geometric mean, and {min(ratios):.2f}× at worst")


@cache
def tuned() -> dict[str, Path]:
    return {name: folder for name in operators.names() if (folder := operators.examples(name).get("tuned"))}


def rows(operator: str) -> Iterator[Row]:
    manifest = submission.from_folder(tuned()[operator]).manifest
    target = TARGETS["qwen3-30b-a3b-h100" if operator.startswith("moe_") else "qwen3-8b-h100"]
    served = [
        Case(
            shape.seat,
            shape.dims,
            target.dtype,
            scalars=shape.scalars,
            request_tokens=target.workload.request_tokens_at(shape.dims),
        )
        for shape in manifest.covered(target)
    ]
    large = [
        replace(served[0], name="large", dims={**served[0].dims, **dims}, request_tokens=dims.get("context", 1))
        for dims in _LARGE.get(operator, ())
    ]
    return (Row(operator, target, case) for case in (*served, *large))


def load(operator: str, path: Path) -> Kernel:
    spec = spec_from_file_location(f"tuned_{operator}", path)
    assert spec
    assert spec.loader
    spec.loader.exec_module(sys.modules.setdefault(spec.name, module_from_spec(spec)))
    kernel: Kernel = getattr(sys.modules[spec.name], operator)
    return kernel


def take_the_gpu() -> None:
    """Use the GPU from another process, which speeds up the timed one's graphs, as `Child.synchronize` does."""
    torch.zeros(1, device="cuda").item()


def _sides(row: Row, inputs: Mapping[str, Tensor]) -> dict[str, Kernel]:
    torch.compiler.reset()
    return {OURS: load(row.operator, tuned()[row.operator] / "kernel.py"), **peers.of(row.operator, row.target, inputs)}


def _compile(row: Row) -> None:
    """Fill the compilers' caches. torch.compile's tuning results are not kept, since the GPU is busy meanwhile."""
    from torch._inductor import config

    config.autotune_local_cache, config.compile_threads = False, 1
    inputs = row.inputs()
    for kernel in _sides(row, inputs).values():
        kernel(*operators.contract(row.operator).arguments(row.case, inputs))
    del inputs
    torch.cuda.empty_cache()


def _measure(row: Row, take_gpu: Callable[[], None]) -> dict[str, float]:
    inputs = row.inputs()
    timers = {name: row.timer(kernel, inputs) for name, kernel in _sides(row, inputs).items()}
    take_gpu()
    rounds = [{name: timers[name]() for name in order} for order in islice(alternating(list(timers)), _ROUNDS)]
    return {name: median(each[name] for each in rounds) for name in timers}


def _seconds(graph: torch.cuda.CUDAGraph, replays: int) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    graph.replay()  # The GPU is then busy while the host queues the rest.
    start.record()
    for _ in range(replays):
        graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / replays


if __name__ == "__main__":
    main()
