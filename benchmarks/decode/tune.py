"""Tune a change's tiles for this card, and write them into its model's tiles.json.

python -m benchmarks.decode.tune qwen3-8b-vllm-h100

What is timed is always a whole step through a few layers, since a kernel's best tile depends on its neighbours'. One
kernel's settings are searched at a time, for a small batch and for a large one.
"""

import argparse
import json
import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product
from statistics import geometric_mean
from typing import Any

import torch
from triton.runtime.errors import OutOfResources

from benchmarks import decode
from benchmarks.decode.layers import ATTENTION, MLP, OUTPUT, QKV, Layers, load, microseconds
from kernels.contract import Kernel
from kernels.targets import TARGETS, Target

Tile = dict[str, int]
_OPERATORS = {"qkv": QKV, "attention": ATTENTION, "output": OUTPUT, "gate_up": MLP, "down": MLP}
_PASSES, _FINALISTS = 2, 4
_BUFFERED_BYTES = range(24 * 2**10, 128 * 2**10 + 1)
"""With fewer bytes of weights in flight memory is not kept busy, and with more the next kernel finds no room."""
_SEARCHED_APART = (
    {"ahead_rows": (16, 32, 64), "ahead_kilobytes": (0, 8, 16, 32, 48, 64, 96, 128, 192)},
    {"lead": (0, 1, 2, 3, 4, 6, 8, 12, 16)},
)
_GRIDS = {"splits": (1, 2, 3, 4, 6, 8), "programs": (132, 192, 264, 396, 528)}
_LONG_REQUESTS = {"few": [8192] * 2, "many": [8192] * 4 + [256] * 28}
"""Attention's tiles must suit these too, since one graph serves every length."""


def batches(target: Target) -> dict[str, list[int]]:
    """Return the lengths of the requests in the step that each class of tiles is tuned on."""
    if target.model.experts:
        return {"few": [192] * 8, "many": [192] * 32}
    return {"few": [192] * 8, "many": [1536] * 64}


def builds(kernel: str) -> list[Tile]:
    """List the settings that each need a compilation."""
    if kernel == "attention":
        shapes = ((64, 3), (64, 5), (64, 7), (128, 3))  # A larger one leaves no room for a group of 128 query heads.
        return [{"rows": rows, "stages": stages} for rows, stages in shapes]
    products = product(((32, 256), (64, 64), (64, 128), (64, 256), (128, 64), (128, 128)), (3, 4, 5, 6))
    return [
        {"rows": rows, "depth": depth, "stages": stages}
        for (rows, depth), stages in products
        if 2 * rows * depth * stages in _BUFFERED_BYTES
    ]


def _searches(kernel: str, tile: Tile) -> Iterator[list[Tile]]:
    """Yield lists of alternatives. The best of each list is kept before the next is tried."""
    grids = {key: sizes for key, sizes in _GRIDS.items() if key in tile}
    yield [build | grid for build in builds(kernel) for grid in _combinations(grids)]
    for choices in _SEARCHED_APART:
        if choices.keys() <= tile.keys():
            yield _combinations(choices)


def _combinations(choices: Mapping[str, Sequence[int]]) -> list[Tile]:
    return [dict(zip(choices, sizes, strict=True)) for sizes in product(*choices.values())]


def search(tiles: dict[str, Tile], measure: Callable[[str, int], float]) -> Iterator[str]:
    """Improve the tiles in place, and yield a line for each kernel. `measure` takes a kernel and the replays."""

    def timed(kernel: str, tile: Tile, replays: int) -> float:
        tiles[kernel] = tile
        try:
            return measure(kernel, replays)
        except OutOfResources:
            return float("inf")

    for _, kernel in product(range(_PASSES), list(tiles)):
        for alternatives in _searches(kernel, best := tiles[kernel]):
            ranked = sorted((best | each for each in alternatives), key=lambda tile: timed(kernel, tile, 2))
            # The best of many quick timings is partly the luckiest, so the first few are timed again.
            times = [(timed(kernel, tile, 9), place, tile) for place, tile in enumerate([best, *ranked[:_FINALISTS]])]
            time, _, best = min(times)
        tiles[kernel] = best
        yield f"{time:7.2f} µs a layer with {kernel} {best}"


@cache
def _one_layer(name: str, size: str) -> Layers:
    return Layers(TARGETS[name], [16] * len(batches(TARGETS[name])[size]), count=1)


def _compile(name: str, size: str, kernel: str, setting: Tile) -> None:
    (kernels, table), layers = load(name), _one_layer(name, size)
    operator, tile = _OPERATORS.get(kernel, "moe_layer"), table[size][kernel]
    table[size][kernel] = tile | setting
    with suppress(OutOfResources):
        kernels[operator](*layers.arguments(operator, layers.layers[0]))
    table[size][kernel] = tile


def compile_all(name: str) -> None:
    """Fill Triton's cache, in a process for each core."""
    table = next(iter(decode.read_tiles(TARGETS[name]).values()))
    jobs = [
        (name, size, kernel, setting)
        for size, tiles in table.items()
        for kernel, tile in tiles.items()
        if kernel != "down"  # It is the same function as "output".
        for setting in (*builds(kernel), *({"splits": each} for each in _GRIDS["splits"] if "splits" in tile))
    ]
    with multiprocessing.get_context("fork").Pool(min(os.cpu_count() or 1, 14)) as pool:
        pool.starmap(_compile, jobs, chunksize=2)


def _measure(kernels: Mapping[str, Kernel], usual: Layers, long: Layers, kernel: str, replays: int) -> float:
    batches = (usual, long) if kernel == "attention" else (usual,)
    return geometric_mean(microseconds(partial(each.step, kernels), replays) / len(each.layers) for each in batches)


def tune(target: Target) -> dict[str, Any]:
    kernels, table = load(target.name)
    for size, lengths in batches(target).items():
        usual = Layers(target, lengths)
        measure = partial(_measure, kernels, usual, Layers(target, _LONG_REQUESTS[size], count=2))
        read, time = sum(map(usual.bytes_read, kernels)) / 1e6, measure("", 9)
        print(f"{len(lengths)} requests of {lengths[0]} tokens read {read:.0f} MB a layer, at first in {time:.2f} µs")
        for line in search(table[size], measure):
            print(line, flush=True)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=decode.targets())
    target = TARGETS[parser.parse_args().target]
    torch.set_grad_enabled(False)
    compile_all(target.name)
    if decode.card_of(target) not in torch.cuda.get_device_name():
        parser.error(f"{target.name} is not for this card, {torch.cuda.get_device_name()}")
    tiles = decode.read_tiles(target) | {decode.card_of(target): tune(target)}
    (decode.folder_of(target) / decode.TILES).write_text(json.dumps(tiles, indent=1) + "\n")


if __name__ == "__main__":
    main()
