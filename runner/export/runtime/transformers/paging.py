"""Keeps a layer of transformers' default cache in blocks, which is the layout that decode kernels were measured on.

The layer's keys and values become views of the blocks, so whatever else uses the cache still works. Once anything
replaces them, as cropping and beam search do, they are copied into new blocks.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, DynamicLayer

from ..dispatch import Seats
from .step import Step

_PAGES = "_pages"
_SPARE_BLOCKS = 8


@dataclass
class Pages:
    buffers: list[Tensor]
    """Keys and values, each [requests, capacity, heads, head_dim]."""
    views: tuple[Tensor, ...] = ()
    """The views of the buffers that the cache's layer holds."""
    paged: tuple[Tensor, ...] = ()
    """`k_cache`, `v_cache`, `block_table` and `seq_lens`."""


def obstacle(cache: Any, index: int) -> str:
    if torch.is_grad_enabled():
        return "it has no backward pass. Call the model under torch.no_grad()"
    layers = cache.layers if type(cache) is DynamicCache and not cache.offloading else []
    if index >= len(layers) or type(layers[index]) is not DynamicLayer:
        return "the cache is not a plain DynamicCache"
    return "" if layers[index].get_seq_length() else "the cache is empty"


@torch.compiler.disable  # type: ignore[untyped-decorator]
def append(seats: Seats, layer: Any, k: Tensor, v: Tensor, step: Step, block: int) -> Pages:
    """Add one token to each request."""
    length, pages = layer.keys.shape[2], _pages_of(layer, block)
    requests, capacity = pages.buffers[0].shape[:2]
    step.indices, key = step.indices or {}, (requests, capacity, length, k.device)
    if key not in step.indices:
        firsts = torch.arange(0, requests * capacity, capacity, device=k.device)
        table = firsts[:, None] // block + torch.arange(length // block + 1, device=k.device)
        step.indices[key] = firsts + length, table.int(), torch.full_like(firsts, length + 1, dtype=torch.int32)
    slots, *where = step.indices[key]
    caches = [buffer.view(-1, block, *buffer.shape[2:]) for buffer in pages.buffers]
    if seats.try_call("kv_cache_append", k, v, *caches, slots) is None:
        pages.buffers[0][:, length], pages.buffers[1][:, length] = k, v
    layer.keys, layer.values = pages.views = tuple(each[:, : length + 1].transpose(1, 2) for each in pages.buffers)
    pages.paged = (*caches, *where)
    return pages


def _pages_of(layer: Any, block: int) -> Pages:
    pages: Pages | None = getattr(layer, _PAGES, None)
    requests, heads, length, width = layer.keys.shape
    if pages and pages.views and pages.views[0] is layer.keys and pages.views[1] is layer.values:
        is_writable = torch.is_inference_mode_enabled() or not pages.buffers[0].is_inference()
        if is_writable and length < pages.buffers[0].shape[1]:
            return pages
    pages = Pages([])
    for kept in (layer.keys, layer.values):
        pages.buffers.append(kept.new_zeros(requests, (length // block + _SPARE_BLOCKS) * block, heads, width))
        pages.buffers[-1][:, :length] = kept.transpose(1, 2)
    setattr(layer, _PAGES, pages)
    return pages
