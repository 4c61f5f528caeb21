"""Declares the domain of the attention operators: scores that are flat, peaked, extreme or recorded."""

from collections.abc import Callable
from math import frexp

import torch
from torch import Tensor

from kernels import recorded
from kernels.domain import RECORDED, Distribution, Domain
from kernels.draw import Draw, Tensors, Values
from kernels.spec import Dims

EXTREME = "scores of every size"
SINK = "a sink before a long tail"

_SCALE = 0.125
"""That of the recorded model."""
_RULER = 15
_PAST_FLOAT16 = 70_001

Change = Callable[[Draw, Tensor, Tensor, Tensor, Tensor, Tensor], object]
"""Edits q, k and v in place. After those three it is given the positions of the queries and of the keys."""


def domain(ordinary: Values, keys: str, values: str, wide: Dims) -> Domain:
    """Declare the domain. The extreme scores are also tried at the sizes `wide`, which span several tiles."""

    def distribution(change: Change, scale: float, **sizes: Dims) -> Distribution:
        def make(draw: Draw) -> Tensors:
            batch = ordinary(draw)
            change(draw, batch["q"], batch[keys], batch[values], *_positions(batch))
            return batch

        return Distribution(make, scalars={"scale": scale}, **sizes)

    return Domain(
        inputs=("q", values),
        stored=("q * q", values),  # Squared, to leave room for the scale above the subnormals.
        products=("q", values),
        inverses={"q": keys},
        scalars={"scale": (1e-4, 100.0)},
        distributions={
            "flat scores": distribution(_flat, _SCALE, wide={"context": _PAST_FLOAT16}),
            SINK: distribution(_sink, _SCALE),
            EXTREME: distribution(_extreme, 1.0, wide=wide),
            RECORDED: distribution(_recorded, _SCALE, dims={"head_dim": 64, "context": 48}),
        },
    )


def _flat(draw: Draw, q: Tensor, k: Tensor, v: Tensor, *positions: Tensor) -> None:
    """Tie all scores, over large values of one sign, whose sum overflows float16 until it is divided."""
    q.zero_()
    v.add_(1).mul_(2**12)


def _sink(draw: Draw, q: Tensor, k: Tensor, v: Tensor, query_at: Tensor, key_at: Tensor) -> None:
    """Let the first key take most of the weight and add nothing, so that the result comes from the small weights."""
    direction, root = draw.normal(k.shape[-2:]), k.shape[-1] ** 0.5
    q.copy_(direction.repeat_interleave(q.shape[1] // len(direction), 0) + 0.3 * draw.normal("q"))
    q /= _SCALE * root
    score = 8 if draw.dtype == torch.float16 else 16  # The small weights are still normal numbers.
    k[key_at == 0], v[key_at == 0] = score * root * direction / direction.square().sum(1, keepdim=True), 0


def _extreme(draw: Draw, q: Tensor, k: Tensor, v: Tensor, query_at: Tensor, key_at: Tensor) -> None:
    """Draw scores of either sign, up to the largest that the dtype allows.

    Each is a power of two, so no order of multiplying rounds it. They follow the marks of a ruler, so any run of keys
    has one best: at such sizes a log-sum-exp cannot count ties.
    """
    marks = ((key_at + 1) & -(key_at + 1)).clamp(max=2**_RULER)[..., None].float()
    k[..., -1], k[..., -2] = 2**_RULER / marks, marks
    largest = min(frexp(torch.finfo(draw.dtype).max)[1] - 1, 124 - _RULER)
    heads = q.zero_().view(-1, q.shape[-1])
    heads[0::2, -1] = -draw.spread(len(heads[0::2]), largest, 1 - _RULER)
    heads[1::2, -2] = draw.spread(len(heads[1::2]), largest, -2)


def _recorded(draw: Draw, q: Tensor, k: Tensor, v: Tensor, query_at: Tensor, key_at: Tensor) -> None:
    for name, tensor, at in (("q", q, query_at), ("k", k, key_at), ("v", v, key_at)):
        length = len(recorded.tensors()[f"attention.{name}"])
        tensor.copy_(recorded.fitted(draw, f"attention.{name}", [length, *tensor.shape[-2:]])[at % length])


def _positions(batch: Tensors) -> tuple[Tensor, Tensor]:
    """Return the position in its request of each query and of each key."""
    q = batch["q"]
    starts = batch.get("cu_seqlens_q", torch.arange(len(q) + 1, device=q.device))
    if "block_table" not in batch:
        lengths = batch["cu_seqlens_k"].diff()
        return _last_of(lengths, starts), _last_of(lengths, batch["cu_seqlens_k"])
    table, (blocks, size) = batch["block_table"], batch["k_cache"].shape[:2]
    columns = torch.zeros(blocks, dtype=torch.int64, device=q.device)
    columns[table[table >= 0].long()] = (table >= 0).nonzero()[:, 1]
    return _last_of(batch["seq_lens"], starts), size * columns[:, None] + torch.arange(size, device=q.device)


def _last_of(lengths: Tensor, starts: Tensor) -> Tensor:
    """Return the positions of packed rows that are the last ones of requests with these lengths."""
    first = (lengths - starts[1:]).repeat_interleave(starts.diff())
    return first + torch.arange(len(first), device=first.device)
