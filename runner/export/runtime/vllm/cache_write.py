"""Brings the cache write into the compiled graph, for the fusions that end in it.

The graph is compiled before there is a cache, and never holds one. So a layer's handle stands for its cache and its
slots, which are looked up at each call.
"""

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import attention
from .conditions import first_reason
from .plugin import SEATS

_LAYERS: dict[int, Any] = {}
"""The attention layers, by the address of their handles. A name in the graph would make each layer's piece differ."""
_CONFIGS: list[Any] = []


def layers(worker: Any) -> Iterator[tuple[Any, str]]:
    """Yield each attention layer, with the reason why its write cannot be fused or an empty string."""
    _CONFIGS[:] = [worker.vllm_config]
    for layer in attention.layers_of(worker.vllm_config):
        yield layer, attention.write_obstacle(worker.vllm_config, layer, SEATS) or _obstacle(layer)


def _obstacle(layer: Any) -> str:
    return first_reason(
        {
            "vLLM calls attention directly on this platform": layer.use_direct_call,
            "vLLM computes the cache's scales": getattr(layer, "calculate_kv_scales", False),
            "a kernel that was accepted later fuses the cache write with attention": attention.takes_the_write(SEATS),
        }
    )


def give_handle(layer: Any) -> None:
    layer.headroom_handle = torch.empty(1, device=layer._k_scale.device)
    _LAYERS[layer.headroom_handle.data_ptr()] = layer


def block_size() -> int:
    """Return the tokens of a block. vLLM settles that after it has loaded the model, and before it compiles."""
    return int(_CONFIGS[0].cache_config.block_size)


def stand_in(tokens: int, heads: int, head_dim: int, size: int, like: Any) -> tuple[Tensor, ...]:
    """Make the caches and the slots of a buffer that is laid out as vLLM's cache, and just holds these tokens."""
    buffer = torch.empty((ceil(tokens / size), heads, size, 2 * head_dim), dtype=like.dtype, device=like.device)
    return *attention.halves(buffer), torch.arange(tokens, device=like.device)


def call(kernel: Callable[..., Any], tensors: Sequence[Tensor], size: int) -> Any:
    """Call a fusion, whose last tensor is a layer's handle. `kernel` returns None if it refuses.

    The graph has no code of vLLM's left to fall back on. So while there is no cache, or if the cache is outside the
    kernel's envelope or larger than was checked, the kernel writes to a stand-in, from which vLLM copies.
    """
    from vllm.model_executor.layers.attention.attention import get_attention_context

    *given, handle = tensors
    _, layer, cache, slots = get_attention_context(_LAYERS[handle.data_ptr()].layer_name)
    tokens = len(given[0])
    if slots is not None and cache.dim() == 4:
        padded = slots[:tokens] if len(slots) >= tokens else functional.pad(slots, (0, tokens - len(slots)), value=-1)
        if (result := kernel([*given, *attention.halves(cache), padded])) is not None:
            return result
    *staged, places = stand_in(tokens, layer.num_kv_heads, layer.head_size, size, given[0])
    result = kernel([*given, *staged, places])
    if slots is not None and result is not None:
        layer.impl.do_kv_cache_update(layer, *(each.flatten(0, 1)[:tokens] for each in staged), cache, slots[:tokens])
    return result
