"""Time each kernel of a change beside the code that vLLM runs at its seat, Liger and torch.compile, in one run.

python -m benchmarks.decode.compare qwen3-8b-vllm-h100

Run it in an environment that has vLLM and liger-kernel. Calls are replayed from CUDA graphs, with cold weights. A
kernel here follows itself, and not its neighbours, whose effect shows in the last row.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from statistics import median

import torch

from benchmarks import decode
from benchmarks.decode import peers
from benchmarks.decode.layers import ATTENTION, Layers, load, microseconds
from kernels.contract import Kernel
from kernels.targets import TARGETS, TOP_P, Target
from runner.benchmark.scenario import alternating

OURS, WHOLE = "ours", "a whole layer"
_ROUNDS = 4
_LONG = {
    "1 × 32,768": [32_768],
    "8 × 8,192": [8192] * 8,
    "32 × 1,536": [1536] * 32,
    "32,768 and 7 × 192": [32_768, *[192] * 7],
}
_CACHED_LAYERS = 24
"""A short batch's cache is small, so it takes this many to push each one out of L2."""

Row = tuple[str, Layers, Mapping[str, Callable[[], object]]]


def rows(target: Target) -> Iterator[Row]:
    """Yield what is to be timed, compiled already."""
    ours, workload = load(target.name)[0], target.workload
    lengths = [workload.request_tokens(is_decode=True)] * workload.concurrency
    layers, by_vllm = Layers(target, lengths), dict[str, Kernel]()
    for operator in [each for each in ours if each != ATTENTION]:
        kernels = {OURS: ours[operator], **peers.of(operator, layers)}
        by_vllm[operator] = kernels["vLLM"]
        yield _row(operator, operator, layers, kernels)
    for label, top_p in (("only top-p", TOP_P), ("no filter", 1.0)):
        wide = Layers(target, lengths, 1, has_weights=False)
        wide.settings[1].fill_(target.model.vocab)
        wide.settings[2].fill_(top_p)
        yield _row(f"sampling, {label}", "sampling", wide, {OURS: ours["sampling"], **peers.of("sampling", wide)})
    for label, each in ({f"{len(lengths)} × {lengths[0]}": lengths} | _LONG).items():
        cached = Layers(target, each, _CACHED_LAYERS if each is lengths else 2, has_weights=False)
        yield _row(f"{ATTENTION}, {label}", ATTENTION, cached, {OURS: ours[ATTENTION], **peers.of(ATTENTION, cached)})
    by_vllm[ATTENTION] = peers.of(ATTENTION, layers)["vLLM"]
    layers.step(by_vllm)
    yield WHOLE, layers, {OURS: partial(layers.step, ours), "vLLM": partial(layers.step, by_vllm)}


def _row(label: str, operator: str, layers: Layers, kernels: Mapping[str, Kernel]) -> Row:
    def in_each_layer(kernel: Kernel) -> None:
        for layer in layers.layers:
            kernel(*layers.arguments(operator, layer))

    for kernel in kernels.values():
        in_each_layer(kernel)
    return label, layers, {name: partial(in_each_layer, kernel) for name, kernel in kernels.items()}


def measured(row: Row) -> str:
    label, layers, sides = row
    orders = islice(alternating(list(sides)), _ROUNDS)
    rounds = [{name: microseconds(sides[name], 9) / len(layers.layers) for name in order} for order in orders]
    times = {name: median(each[name] for each in rounds) for name in sides}
    ours = times.pop(OURS)
    against = ", ".join(f"{name} {time:.2f} ({time / ours:.2f}×)" for name, time in times.items())
    return f"{label:46}{ours:7.2f} µs   {against}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=decode.targets())
    target = TARGETS[parser.parse_args().target]
    torch.set_grad_enabled(False)
    print(f"{target.model.label} on {torch.cuda.get_device_name()}, {target.workload.label}")
    for row in rows(target):
        print(measured(row), flush=True)


if __name__ == "__main__":
    main()
