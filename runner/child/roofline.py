"""Measures this machine's roofline with a large copy, a large matrix product and the smallest launch."""

import time
from collections.abc import Callable

import torch

from runner.results.evidence import Roofline

_LAUNCHES = 1000


def measure(device: str, dtype: torch.dtype) -> Roofline:
    size, side = (2**30, 8192) if device == "cuda" else (2**27, 512)
    source = torch.randn(size // 4, device=device)
    # In a graph a plain copy is left to the driver, which is a fifth slower than a kernel.
    copy, one = torch.empty_like(source), torch.zeros(1, device=device)
    matrix = torch.randn(side, side, device=device, dtype=dtype)  # Zeros would draw less power, and run faster.
    return Roofline(
        bytes_per_second=2 * size / _seconds(lambda: torch.neg(source, out=copy), 8, device),
        flops_per_second=2 * side**3 / _seconds(lambda: matrix @ matrix.T, 8, device),
        launch_seconds=_seconds(one.zero_, _LAUNCHES, device),
    )


def _seconds(call: Callable[[], object], count: int, device: str) -> float:
    """Return the seconds of one call, in the best of a few rounds. On a GPU the calls are replayed from a graph."""

    def repeat() -> None:
        for _ in range(count):
            call()

    repeat()
    run, graph = repeat, torch.cuda.CUDAGraph() if device == "cuda" else None
    if graph:
        with torch.cuda.graph(graph):
            repeat()
        run = graph.replay
    rounds = []
    for _ in range(4):
        start = time.perf_counter()
        run()
        if graph:
            torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / count)
    return min(rounds)
