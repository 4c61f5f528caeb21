"""Registers a paged attention with transformers: torch's flash kernel on a GPU, and its fused SDPA on a CPU.

Without the flash-attn package, transformers attends over the whole batch's keys under one mask, and uses no CUDA graph.
Nobody who cares for speed serves that, so it would be no baseline.
"""

from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

NAME = "paged|torch_flash"
"""The word "flash" in the name makes the engine pass lengths and block tables instead of masks."""


class Pages:
    """The blocks that each layer of a decode step gathers, since torch's kernel reads no block table."""

    def __init__(self, block_table: Tensor, block_size: int) -> None:
        self.blocks = block_table.flatten().clamp(min=0)
        self.span = block_table.shape[1] * block_size
        """The tokens that a row of the table has room for."""
        self.starts_q = torch.arange(len(block_table) + 1, dtype=torch.int32, device=block_table.device)
        self.starts_k = self.starts_q * self.span


class Decoding:
    """A step in which each request has one token. Each part is worked out when the first layer needs it."""

    def __init__(self, batch: dict[str, Any]) -> None:
        self._batch = batch

    @cached_property
    def pages(self) -> Pages:
        return Pages(self._batch["block_table"][0], self._batch["cache"].block_size)

    @cached_property
    def lengths(self) -> Any:
        return self._batch["position_ids"][0] + 1

    @cached_property
    def slots(self) -> Any:
        """Each request's cache slot. A padding row has position 0 and no block, and gets the cache's spare slot."""
        cache, positions = self._batch["cache"], self._batch["position_ids"][0].long()
        blocks = self._batch["block_table"][0].gather(1, positions[:, None] // cache.block_size)[:, 0]
        slots = blocks * cache.block_size + positions % cache.block_size
        return slots.masked_fill_(blocks < 0, cache.write_trash_index)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def attend(
    module: Any, q: Tensor, k: Tensor, v: Tensor, mask: None, *, cache: Any, decoding: Decoding, **batch: Any
) -> tuple[Tensor, None]:
    """Append to the cache and attend. Like transformers' own paged decode, this stays out of torch.compile."""
    index, q, scale = module.layer_idx, q[0].transpose(0, 1), batch["scaling"]
    if batch["block_table"] is None:
        k, v = cache.update(k, v, index, batch["read_index"], batch["write_index"])
        longest = batch["max_seqlen_q"], batch["max_seqlen_k"]
        return prefill(q, k, v, batch["cu_seq_lens_q"], batch["cu_seq_lens_k"], longest, scale), None
    cache.update(k, v, index, batch["read_index"], [decoding.slots])
    k, v = (each[index].unflatten(0, (-1, cache.block_size)) for each in (cache.key_cache, cache.value_cache))
    return decode(q, k, v, decoding.pages, decoding.lengths, scale), None


def decode(q: Tensor, k_cache: Tensor, v_cache: Tensor, pages: Pages, lengths: Tensor, scale: float) -> Tensor:
    k, v = (cache.index_select(0, pages.blocks).flatten(0, 1) for cache in (k_cache, v_cache))
    if q.is_cuda:
        spans = (pages.starts_q, pages.starts_k, 1, pages.span)
        output: Tensor = _flash(q, k, v, *spans, 0.0, False, False, scale=scale, seqused_k=lengths)[0]
        return output
    k, v = (each.unflatten(0, (len(q), -1)).transpose(1, 2) for each in (k, v))
    visible = (torch.arange(pages.span) < lengths[:, None])[:, None, None]
    grouped = q.unflatten(1, (k.shape[1], -1))  # The heads of a group stand in for queries.
    return functional.scaled_dot_product_attention(grouped, k, v, visible, scale=scale).flatten(1, 2)


def prefill(
    q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, longest: tuple[int, int], scale: float
) -> Tensor:
    if q.is_cuda:
        output: Tensor = _flash(q, k, v, cu_q, cu_k, *longest, 0.0, True, False, scale=scale)[0]
        return output
    outputs: list[Tensor] = []
    for (a, b), (c, d) in zip(pairwise(cu_q.tolist()), pairwise(cu_k.tolist()), strict=True):
        query, key, value = (each.transpose(0, 1)[None] for each in (q[a:b], k[c:d], v[c:d]))
        visible = torch.ones(b - a, d - c, dtype=torch.bool).tril((d - c) - (b - a))
        outputs += functional.scaled_dot_product_attention(query, key, value, visible, scale=scale, enable_gqa=True)
    return torch.cat(outputs, 1).transpose(0, 1)


_flash = torch.ops.aten._flash_attention_forward
AttentionInterface.register(NAME, attend)
