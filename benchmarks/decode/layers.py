"""A few layers of a target's model outside any engine, with vLLM's layouts, for timing a change's kernels in graphs."""

import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from math import ceil
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.decode import change_for
from kernels.contract import Kernel
from kernels.targets import BLOCK_TOKENS, TARGETS, TEMPERATURE, TOP_K, TOP_P, Target
from runner.engine.vllm.server import context_of
from runner.export.runtime.importing import import_entry

QKV, ATTENTION = "qkv_projection+qk_norm_rope+kv_cache_append", "attention_decode"
OUTPUT, MLP = "output_projection+add_rms_norm", "gated_mlp+add_rms_norm"
LAYERS = 4
"""Their weights are many times the size of L2, so each is cold at its next turn."""


@cache
def load(name: str) -> tuple[dict[str, Kernel], dict[str, Any]]:
    """Import a target's change. Return its kernels by operator, and the table of tiles that they read at each call."""
    change, package = change_for(TARGETS[name]), f"change_{name.replace('-', '_')}"
    change.write(folder := Path(_scratch().name, package))
    kernels = {part.operator: import_entry(folder, package, part.entry) for part in change.manifest.parts}
    return kernels, next(iter(sys.modules[f"{package}.tiles"].TABLE.values()))


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="decode-")


class Layers:
    """One decode step's arguments, for requests of these lengths."""

    def __init__(self, target: Target, lengths: list[int], count: int = LAYERS, *, has_weights: bool = True) -> None:
        self.model, self._dtype = target.model, getattr(torch, target.dtype)
        model, tokens, pages = target.model, len(lengths), [ceil(each / BLOCK_TOKENS) for each in lengths]
        with torch.device("cuda"):
            self.lengths = torch.tensor(lengths, dtype=torch.int32)
            self.table = torch.zeros(tokens, context_of(target) // BLOCK_TOKENS, dtype=torch.int32)
            for row, blocks in zip(self.table, (torch.randperm(sum(pages)) + 1).split(pages), strict=True):
                row[: len(blocks)] = blocks
            self.positions = self.lengths.long() - 1
            last = self.table[torch.arange(tokens), self.positions // BLOCK_TOKENS]
            self.slots = last * BLOCK_TOKENS + self.positions % BLOCK_TOKENS
            heat, top_k, top_p = (torch.full([tokens], each) for each in (TEMPERATURE, TOP_K, TOP_P))
            self.settings = heat, top_k.int(), top_p, torch.rand(tokens)
        self.cos_sin = self._normal(context_of(target), model.head_dim, scale=0.7)
        self.x, self.logits = self._normal(tokens, model.hidden), self._normal(tokens, model.vocab)
        self.q = self._normal(tokens, model.q_heads, model.head_dim)
        self.layers = [self._layer() if has_weights else SimpleNamespace() for _ in range(count)]
        for layer in self.layers:
            layer.caches = self._normal(sum(pages) + 1, BLOCK_TOKENS, model.kv_heads, 2 * model.head_dim).chunk(2, -1)

    def _normal(self, *shape: int, scale: float = 1) -> Tensor:
        return torch.empty(shape, dtype=self._dtype, device="cuda").normal_(0, scale)

    def _weight(self, *shape: int) -> Tensor:
        return self._normal(*shape, scale=shape[-1] ** -0.5)

    def _layer(self) -> SimpleNamespace:
        model, experts = self.model, [self.model.experts] * bool(self.model.experts)
        layer = SimpleNamespace(
            qkv=self._weight(model.q_heads + 2 * model.kv_heads, model.head_dim, model.hidden),
            output=self._weight(model.hidden, model.q_heads * model.head_dim),
            gate_up=self._weight(*experts, 2 * model.intermediate, model.hidden),
            down=self._weight(*experts, model.hidden, model.intermediate),
            norms=[1 + self._normal(size, scale=0.1) for size in (model.head_dim,) * 2 + (model.hidden,) * 2],
        )
        if experts:  # The routing is fixed, so that the same bytes are read however the kernels round.
            layer.router, layer.scores = self._weight(*experts, model.hidden), self._normal(len(self.x), *experts)
            weights, ids = layer.scores.float().softmax(1).topk(model.experts_per_token)
            layer.routing = weights, ids.int()
        return layer

    def arguments(self, operator: str, layer: SimpleNamespace, x: Tensor | None = None) -> tuple[Any, ...]:
        """Return a call's arguments. `x` is the result of the kernel before it, if there is one."""
        model, eps = self.model, self.model.eps
        rows, q = self.x if x is None else x, self.q if x is None else x
        if operator == QKV:
            weights = layer.qkv.split([model.q_heads, model.kv_heads, model.kv_heads])
            return rows, *weights, *layer.norms[:2], eps, self.positions, self.cos_sin, *layer.caches, self.slots
        if operator == ATTENTION:
            return q, *layer.caches, self.table, self.lengths, model.head_dim**-0.5, torch.empty_like(q)
        if operator == OUTPUT:
            return q.flatten(1), layer.output, self.x, layer.norms[2], eps
        if operator == MLP:
            return rows, *layer.gate_up.chunk(2), layer.down, self.x, layer.norms[3], eps
        if operator == "moe_router":
            return layer.scores, model.experts_per_token, True
        if operator == "moe_layer":
            return rows, layer.gate_up, layer.down, *layer.routing
        return (rows, self.x, layer.norms[3], eps) if operator == "add_rms_norm" else (self.logits, *self.settings)

    def step(self, kernels: Mapping[str, Kernel]) -> None:
        """Run every layer, with each kernel reading the result of the one before it."""
        x = self.x
        after_attention = ("moe_layer", "add_rms_norm") if self.model.experts else (MLP,)
        for layer in self.layers:
            for operator in (QKV, ATTENTION, OUTPUT, *after_attention):
                if operator == "moe_layer":
                    functional.linear(x, layer.router)
                    kernels["moe_router"](*self.arguments("moe_router", layer))
                result: Any = kernels[operator](*self.arguments(operator, layer, x))
                x = result if isinstance(result, Tensor) else result[0]

    def bytes_read(self, operator: str) -> float:
        """Return the bytes of weights and caches that an average call must read."""
        layer, model = self.layers[0], self.model
        mlp = float(layer.gate_up.nbytes + layer.down.nbytes)
        if model.experts:
            mlp *= sum(len(each.routing[1].unique()) for each in self.layers) / len(self.layers) / model.experts
        cached = int(self.lengths.sum()) * 2 * model.kv_heads * model.head_dim * self.x.element_size()
        sizes = {QKV: layer.qkv.nbytes, ATTENTION: cached, OUTPUT: layer.output.nbytes, MLP: mlp, "moe_layer": mlp}
        return float(sizes.get(operator, 0))


def microseconds(work: Callable[[], object], replays: int) -> float:
    """Return the median time of replaying the work from a CUDA graph."""
    work()
    graph, stream = torch.cuda.CUDAGraph(), _stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # torch.cuda.graph would also collect garbage, which takes longer than the timing.
        graph.capture_begin(_pool()[0])
        try:
            work()
        finally:
            graph.capture_end()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    for event in events:  # The first replay keeps the GPU busy while the host queues the rest.
        graph.replay()
        event.record()
    events[-1].synchronize()
    return median(1e3 * float(events[at].elapsed_time(events[at + 1])) for at in range(replays))


@cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@cache
def _pool() -> tuple[Any, torch.cuda.CUDAGraph]:
    """Return the memory pool of all graphs, and a graph that keeps it alive."""
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        torch.zeros(1, device="cuda")
    return graph.pool(), graph
