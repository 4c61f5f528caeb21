"""The first head's attention: torch's own flash kernel on a GPU, and its fused SDPA on a CPU."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Pages:
    """What all the layers of a decode step share. Torch's kernel reads no block table, so the blocks are gathered."""

    blocks: Tensor
    starts_q: Tensor
    starts_k: Tensor
    span: int
    """The tokens that a row of the table has room for."""

    @classmethod
    def of(cls, block_table: Tensor, block_size: int) -> Self:
        starts = torch.arange(len(block_table) + 1, dtype=torch.int32, device=block_table.device)
        span = block_table.shape[1] * block_size
        return cls(block_table.flatten().clamp(min=0), starts, starts * span, span)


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
