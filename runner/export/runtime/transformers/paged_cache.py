"""Runs attention under continuous batching, whose requests lie end to end in one row and share a paged cache."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import torch
from torch import Tensor
from transformers.utils.generic import is_flash_attention_requested

from ..dispatch import Seats
from .step import Step

AFTER_ROTATING = ("qk_norm_rope+kv_cache_append", "rope+kv_cache_append")
_WITH_DECODE = "kv_cache_append+attention_decode"
_ATTENDING = ("attention_decode", "attention_prefill", _WITH_DECODE)
OPERATORS = ("kv_cache_append", *AFTER_ROTATING, *_ATTENDING)
_NEEDS_THE_KEYS = "flash attention appends as it attends"
IS_PADDED = "_is_padded"
"""The attribute of a cache that holds a function, which says if the current batch may have empty requests."""


@dataclass(frozen=True)
class _Written:
    """Stands in for the cache in the model's own attention, once this layer's keys and values have been written."""

    cache: Any
    read: Callable[[], tuple[Tensor, ...]]

    def update(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        return self.read()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.cache, name)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def rotate_and_write(
    seats: Seats,
    fusion: str,
    module: Any,
    arguments: Sequence[Any],
    step: Step,
    batch: Mapping[str, Any],
    **options: Any,
) -> Any:
    """Give a fusion its arguments up to v, and the cache. Return the rotated q, or None if no kernel took the call."""
    cache, table = batch["cache"], batch["block_table"]
    obstacle = _obstacle(seats, module, cache, table)
    if obstacle := obstacle or _NEEDS_THE_KEYS * _appends_as_it_attends(module, table):
        return seats.fall_back(fusion, obstacle, obstacle)
    return seats.try_call(fusion, *arguments, *_blocks(cache, module.layer_idx), _slots(step, batch), **options)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def attend(
    seats: Seats, module: Any, q: Tensor, new: tuple[Tensor, Tensor] | None, step: Step, batch: Mapping[str, Any]
) -> tuple[Tensor | None, Any]:
    """Return a kernel's result or None, and the cache that the model's own attention must then be given.

    `new` holds the keys and values to write, unless a fusion has written them.
    """
    cache, index, table = batch["cache"], module.layer_idx, batch["block_table"]
    if obstacle := _obstacle(seats, module, cache, table):
        for operator in ("kv_cache_append", *_ATTENDING):
            seats.fall_back(operator, obstacle, obstacle)
        return None, cache
    slots, reads = _slots(step, batch), batch["read_index"][0]
    blocks = _blocks(cache, index) if new or seats.has("attention_decode") else []
    stores = cache.key_cache[index], cache.value_cache[index]
    is_padded = table is None and (not hasattr(cache, IS_PADDED) or getattr(cache, IS_PADDED)())
    is_decode = not is_padded and (table is not None or (batch["max_seqlen_q"] == 1 and len(reads)))

    def pages() -> Sequence[Tensor]:
        shared = step.indices = step.indices or {}
        shared["paged"] = shared.get("paged") or _from_reads(cache.block_size, batch)
        return shared["paged"][:2]

    @functools.cache
    def read() -> tuple[Tensor, ...]:
        if new and not len(reads):
            return new
        return tuple(each.index_select(0, reads if len(reads) else slots) for each in stores)

    y = None
    if new and is_decode and seats.has(_WITH_DECODE):
        y = seats.try_call(_WITH_DECODE, q, *new, *blocks, slots, *pages(), module.scaling)
    if y is not None:
        return y, cache
    if new and seats.try_call("kv_cache_append", *new, *blocks, slots) is None:
        for store, each in zip(stores, new, strict=True):
            store.index_copy_(0, slots, each)
    if is_padded:
        for operator in _ATTENDING:
            seats.fall_back(operator, "padding", "the batch is padded, or the batching began before the patch")
    elif is_decode:
        if seats.has("attention_decode"):
            y = seats.try_call("attention_decode", q, *blocks, *pages(), module.scaling)
    elif seats.has("attention_prefill"):
        starts = batch["cu_seq_lens_q"], batch["cu_seq_lens_k"]
        y = seats.try_call("attention_prefill", q, *read(), *starts, module.scaling)
    return y, _Written(cache, read)


def _blocks(cache: Any, index: int) -> list[Tensor]:
    return [each[index].unflatten(0, (-1, cache.block_size)) for each in (cache.key_cache, cache.value_cache)]


def _slots(step: Step, batch: Mapping[str, Any]) -> Any:
    if (table := batch["block_table"]) is None:
        return batch["write_index"][0]
    shared = step.indices = step.indices or {}
    if "paged" not in shared:
        shared["paged"] = _from_table(batch["cache"], table[0], batch["position_ids"][0])
    return shared["paged"][2]


def _appends_as_it_attends(module: Any, table: Tensor | None) -> bool:
    return table is not None and _is_flash_2_or_3(module.config._attn_implementation)


@functools.cache
def _is_flash_2_or_3(implementation: str) -> bool:
    return bool(is_flash_attention_requested(requested_attention_implementation=implementation, version=[2, 3]))


def _obstacle(seats: Seats, module: Any, cache: Any, table: Tensor | None) -> str:
    config = module.config
    kinds = getattr(config, "layer_types", None)
    if "sliding_attention" in kinds if kinds else getattr(config, "sliding_window", None):
        return "the model has a sliding window"
    if not module.is_causal:
        return "the attention is not causal"
    return _NEEDS_THE_KEYS * (_appends_as_it_attends(module, table) and not seats.has("attention_decode", _WITH_DECODE))


def _from_table(cache: Any, table: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the table, the lengths and the slots.

    A row of padding has position 0 and no block. It writes to the cache's spare slot, and reads its block of zeros.
    """
    size, wide = cache.block_size, positions.long()
    blocks = table.gather(1, wide[:, None] // size)[:, 0]
    is_padding = blocks < 0
    slots = (blocks.long() * size + wide % size).masked_fill_(is_padding, cache.write_trash_index)
    table = table.clone(memory_format=torch.contiguous_format)
    table[:, 0].masked_fill_(is_padding, cache.read_trash_index // size)
    return table, positions + 1, slots


def _from_reads(size: int, batch: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """Rebuild the table and the lengths. Without flash attention the engine gives only the slot of each key."""
    reads, starts = batch["read_index"][0], batch["cu_seq_lens_k"]
    firsts = starts[:-1, None] + size * torch.arange(ceil(batch["max_seqlen_k"] / size), device=reads.device)
    table = reads[firsts.clamp(max=len(reads) - 1)] // size
    return table.masked_fill_(firsts >= starts[1:, None], -1).int(), starts.diff()
