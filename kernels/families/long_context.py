"""Draws requests of up to a million keys, in which a few keys take all the weight.

An average over them all would hide a dropped tail. The other keys lie in a few blocks that the table names again and
again, so that the cache stays small.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import ceil

import torch
from torch import Tensor

from kernels.contract import Values
from kernels.draw import Draw, Tensors
from kernels.families import attention
from kernels.families.heads_spec import LONG_REQUEST, SHORT_REQUESTS

_LOW_KEY, _LOW_SCORE = -16, -40
_SHARED_BLOCKS = 5
_SHORT = 1031


def paged(*, is_ragged: bool) -> dict[str, Values]:
    def batch(draw: Draw, first: int) -> Tensors:
        queries = _split(draw) if is_ragged else [1] * draw["tokens"]
        short = (draw.random.randint(1, min(draw["context"], _SHORT)) for _ in queries[1:])
        tensors = _cache(draw, list(map(max, queries, [first, *short]))) | {"q": _queries(draw)}
        return tensors | ({"cu_seqlens_q": _totals(draw, queries)} if is_ragged else {})

    return {
        LONG_REQUEST: lambda draw: batch(draw, draw["context"]),
        SHORT_REQUESTS: lambda draw: batch(draw, min(draw["context"], _SHORT)),
    }


def packed(draw: Draw) -> Tensors:
    """Draw requests whose keys lie end to end. The first has `context` keys, if the case gives that size."""
    queries = _split(draw)
    keys = [max(queries[0], draw.case.dims.get("context", 0)), *queries[1:]]
    k, v = (draw.large([sum(keys), draw["kv_heads"], draw["head_dim"]], 1) for _ in range(2))
    k[..., -1] = 0
    if keys[0] > queries[0]:
        k[: keys[0]] /= 4
        k[: keys[0], :, -1] = _LOW_KEY
        k[_heavy_keys(draw, keys[0]), :, -1] = 0
    totals = {"cu_seqlens_q": _totals(draw, queries), "cu_seqlens_k": _totals(draw, keys)}
    return {"q": _queries(draw), "k": k, "v": v} | totals


def _cache(draw: Draw, lengths: Sequence[int]) -> Tensors:
    size = draw["block_size"]
    table = torch.full((len(lengths), ceil(max(draw["context"], *lengths) / size)), -1, dtype=torch.int32)
    blocks, slots = _SHARED_BLOCKS, []
    for row, length in zip(table, lengths, strict=True):
        row[: ceil(length / size)] = torch.arange(ceil(length / size)) % _SHARED_BLOCKS
        heavy = _heavy_keys(draw, length)
        own = {place: blocks + index for index, place in enumerate({at // size for at in heavy})}
        row[list(own)] = row.new_tensor(list(own.values()))
        slots += [own[at // size] * size + at % size for at in heavy]
        blocks += len(own)
    k, v = (draw.large([blocks, size, draw["kv_heads"], draw["head_dim"]], scale) for scale in (0.25, 1))
    k[..., -1] = _LOW_KEY
    k.flatten(0, 1)[slots, :, -1] = 0
    seq_lens = draw.tensor(lengths, torch.int32)
    return {"k_cache": k, "v_cache": v, "block_table": table.to(draw.device), "seq_lens": seq_lens}


def _heavy_keys(draw: Draw, length: int) -> list[int]:
    """Choose the first key and the last. In a long request add those round the last powers of two, and some others."""
    if length <= _SHORT:
        return [0, draw.random.randrange(length), length - 1]
    powers = [2**exponent + side for exponent in range((length - 1).bit_length()) for side in (-1, 0)]
    return [0, *powers[-8:], *draw.random.choices(range(length), k=16), length - 1]


def _queries(draw: Draw) -> Tensor:
    q = attention.queries(draw)
    q[..., -1] = _LOW_SCORE / _LOW_KEY / draw.case.scalars.get("scale", attention.SCALES[0])
    return q


def _split(draw: Draw) -> list[int]:
    """Split the tokens among the requests at random."""
    tokens = draw["tokens"]
    cuts = sorted(draw.random.sample(range(1, tokens), min(draw["requests"], tokens) - 1))
    return [end - start for start, end in pairwise([0, *cuts, tokens])] + [0] * (draw["requests"] - tokens)


def _totals(draw: Draw, counts: Sequence[int]) -> Tensor:
    return draw.tensor([0, *accumulate(counts)], torch.int32)
