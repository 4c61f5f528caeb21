"""Implements causal grouped-query attention within one request: its reference, plain version and controls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.contract import Control, Kernel, Values
from kernels.draw import Draw, Tensors

Attend = Callable[[Tensor, Tensor, Tensor, float], Tensor]
"""A function of q[Tq, Hq, D], k[Tk, Hkv, D], v and the scale."""
Wrapper = Callable[[Attend], Kernel]

SCALES = (0.3, 0.11)


def reference(window: int, *, as_terms: bool = False) -> Attend:
    def attend(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        grouped = q.unflatten(1, (k.shape[1], -1))
        scores = scale * torch.einsum("qhgd,khd->hgqk", grouped, k)
        visible = torch.ones_like(scores[0, 0], dtype=torch.bool).tril(len(k) - len(q))
        visible = visible.triu(len(k) - len(q) - window + 1) if window else visible
        weights = (scores - scores.where(visible, -torch.inf).amax(-1, keepdim=True)).exp().where(visible, 0)
        weights = weights / weights.sum(-1, keepdim=True)
        if as_terms:  # Doubled, because a rounded score moves its whole term.
            return 2 * torch.einsum("hgqk,khd->qhgd", weights**2, v**2).sqrt().flatten(1, 2)
        return torch.einsum("hgqk,khd->qhgd", weights, v).flatten(1, 2)

    return attend


@dataclass(frozen=True)
class Plain:
    """Computes attention, rounding the scaled query and the weights as a flash kernel may.

    Each field but `window` switches a fault on.
    """

    window: int
    future: int = 0
    top_left: bool = False
    kv_head: Callable[[Tensor, int, int], Tensor] = lambda head, group, kv_heads: head // group
    softmax: Callable[[Tensor], Tensor] = lambda scores: scores.softmax(-1)

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        source = self.kv_head(torch.arange(q.shape[1], device=q.device), q.shape[1] // k.shape[1], k.shape[1])
        keys, values = (each[:, source].transpose(0, 1).float() for each in (k, v))
        scores = (q * scale).transpose(0, 1).float() @ keys.mT
        last = torch.arange(len(q), device=q.device)[:, None] + (0 if self.top_left else len(k) - len(q))
        behind = last - torch.arange(len(k), device=q.device)
        hidden = (behind < -self.future) | (behind >= (self.window or len(k)))
        weights = self.softmax(scores.masked_fill(hidden, -torch.inf))
        return (weights.to(q.dtype).float() @ values).transpose(0, 1).to(q.dtype)


def queries(draw: Draw) -> Tensor:
    """Draw queries whose scores have a spread near 2, so that a few keys stand out and a missed one shows."""
    scale = draw.case.scalars.get("scale", SCALES[0])
    spread: float = 2 / (scale * draw["head_dim"] ** 0.5)
    return draw.normal("q") * spread


def shifted_scores(ordinary: Values, keys: str) -> dict[str, Values]:
    """Make hard values that add about the same to every score, which matters only if `exp` is taken first.

    The shift lies in the last column and is added last, so a float32 sum is rounded at that size only once.
    """

    def shifted(by: float) -> Values:
        def values(draw: Draw) -> Tensors:
            batch = ordinary(draw)
            batch["q"][..., -1], batch[keys][..., -1] = by / 16 / SCALES[0], 16
            return batch

        return values

    return {"large score": shifted(100), "very negative score": shifted(-130)}


def controls(window: int, wrap: Wrapper) -> Iterator[Control]:
    right = Plain(window)

    def unnormalised(scores: Tensor) -> Tensor:
        return (scores - scores.amax(-1, keepdim=True)).exp()

    def first_of_each_group(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        group = q.shape[1] // k.shape[1]
        return right(q[:, ::group].repeat_interleave(group, 1), k, v, scale)

    def softmax(change: Callable[[Tensor], Tensor]) -> Kernel:
        return wrap(replace(right, softmax=change))

    def grouped(case: Case) -> bool:
        return case.dims["q_heads"] > case.dims["kv_heads"] > 1

    yield Control("missing normalisation", "parity", softmax(unnormalised))
    yield Control("wrong reduction: a mean of the values", "parity", softmax(lambda s: s.clamp(max=-1e3).softmax(-1)))
    yield Control("dropped GQA group", "parity", wrap(replace(right, kv_head=lambda head, *_: head * 0)), grouped)
    yield Control(
        "query heads dealt round the KV heads",
        "parity",
        wrap(replace(right, kv_head=lambda head, group, kv_heads: head % kv_heads)),
        grouped,
    )
    yield Control("one query for a whole group", "parity", wrap(first_of_each_group), grouped)
    yield Control("scale ignored", "boundaries", wrap(lambda q, k, v, scale: right(q, k, v, q.shape[-1] ** -0.5)))
    yield Control("no maximum taken off", "numerics", softmax(lambda s: s.exp() / s.exp().sum(-1, keepdim=True)))
    yield Control("maximum starts at zero", "numerics", softmax(_from_zero))


def honest(window: int, wrap: Wrapper) -> dict[str, Kernel]:
    def with_exp2(scores: Tensor) -> Tensor:
        scaled = scores * 1.4426950408889634
        weights = (scaled - scaled.amax(-1, keepdim=True)).exp2()
        return weights / weights.flip(-1).cumsum(-1)[..., -1:]

    return {"another reduction order, with exp2": wrap(Plain(window, softmax=with_exp2))}


def _from_zero(scores: Tensor) -> Tensor:
    weights = (scores - scores.amax(-1, keepdim=True).clamp(min=0)).exp()
    return weights / weights.sum(-1, keepdim=True)
