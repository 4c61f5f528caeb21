"""Draws rows of logits, and checks the indices that a kernel chooses from them."""

from collections.abc import Callable, Iterator
from math import log

import torch
from torch import Tensor

from kernels import recorded
from kernels.contract import Control, Edge, Kernel
from kernels.draw import Draw, Tensors
from kernels.faults import with_values
from kernels.tolerance import Bound

VOCABULARY = 151936
RECORDED_VOCAB = 49152
RECORDED_LOGITS = recorded.inputs(logits="head.logits")
SHAPED = "flat, peaked, tied and masked logits"
KINDS = 16
_WHOLE = {"tokens": 1, "vocab": VOCABULARY}


def ordinary(draw: Draw) -> Tensor:
    return 3 * draw.normal("logits")


def changed(change: Callable[[Tensor], object]) -> Callable[[Draw], Tensors]:
    """Make values from ordinary logits, which `change` edits in place."""

    def values(draw: Draw) -> Tensors:
        logits = ordinary(draw)
        change(logits)
        return {"logits": logits}

    return values


def _masked_tail(logits: Tensor) -> None:
    """Mask all but three tokens, as a grammar may. Whole tiles are then -inf, and so are some of the top k."""
    logits[:, 3:] = -torch.inf


def _masked_head(logits: Tensor) -> None:
    logits[:, : max(logits.shape[1] - 9, 0)] = -torch.inf


def peaks_last(draw: Draw) -> Tensors:
    """Give each row its maximum at a place of its own, so that neither a dropped tail nor another row passes."""
    logits = ordinary(draw)
    rows = torch.arange(len(logits), device=logits.device)
    logits[rows, -1 - rows % logits.shape[1]] = 25
    return {"logits": logits}


LARGEST_LAST = changed(lambda logits: logits[:, -1].fill_(40))
EDGES = {
    "the maximum last": Edge(LARGEST_LAST),
    "the maximum last in a whole vocabulary": Edge(LARGEST_LAST, _WHOLE),
    "the maximum first": Edge(changed(lambda logits: logits[:, 0].fill_(40))),
    "last tiles that are all -inf": Edge(changed(_masked_tail), {"tokens": 3, "vocab": 9001}),
    "first tiles that are all -inf": Edge(changed(_masked_head), {"tokens": 3, "vocab": 9001}),
}
HARD = {
    "large": changed(lambda logits: logits.add_(100)),
    "very negative": changed(lambda logits: logits.sub_(130)),
    "tied": changed(lambda logits: logits.div_(3).round_()),
}


def shaped(draw: Draw) -> Tensors:
    """Draw `KINDS` kinds of row, in a random order that then repeats."""
    logits, limits, random = draw.normal("logits"), torch.finfo(draw.dtype), draw.random
    at = torch.arange(logits.shape[1], device=draw.device)
    lanes = 2 ** max(len(at).bit_length() - 7, 1)

    def among(count: int, rows: Tensor) -> Tensor:
        """Mark this many tokens of each row, at random places."""
        rows = rows.flip(1)
        return rows >= rows.topk(min(max(count, 1), len(at))).values[:, -1:]

    kinds: list[Callable[[Tensor], Tensor]] = [
        lambda rows: 0 * rows,  # Zeros of both signs.
        lambda rows: 1 + limits.eps * (16 * rows).round(),  # Neighbouring numbers.
        lambda rows: 1 + limits.eps * among(2, rows) + limits.eps * among(8, rows),  # One bucket of a radix holds all.
        lambda rows: rows.masked_fill(among(1, rows), log(len(at)) + 1),  # A peak with about half of the mass.
        lambda rows: rows + random.uniform(20, 120) * among(1, rows),
        lambda rows: rows + limits.max / 2 * among(1, rows),
        lambda rows: rows.clamp(max=0.5),
        lambda rows: rows.where(among(len(at) // 2, rows), -torch.inf),
        lambda rows: rows.where(among(5, rows), -torch.inf),
        lambda rows: rows.where(among(1, rows), -torch.inf),
        lambda rows: rows.where(among(2, rows), limits.min),
        lambda rows: (rows.abs() + 8) * (limits.min / 32),  # Below whatever might stand in for -inf.
        lambda rows: (rows.abs() + 8) * -((limits.max / 32) ** random.random()),
        lambda rows: rows.sort().values,
        lambda rows: rows.sort(descending=True).values,
        lambda rows: rows + 10 * (at % lanes == random.randrange(lanes)),  # The best all fall to one thread.
    ]
    for first, kind in enumerate(random.sample(kinds, KINDS)[: len(logits)]):
        logits[first::KINDS] = kind(logits[first::KINDS])
    return {"logits": logits}


def finite_infinity(right: Kernel, tokens: int = KINDS) -> Control:
    def kernel(logits: Tensor, *rest: object) -> object:
        return right(logits.clamp(min=-1e4).where(logits.isfinite(), logits), *rest)

    return Control("-10,000 stands in for -inf", "numerics", kernel, with_values(SHAPED, tokens=tokens))


def index_bounds(name: str, indices: Tensor, size: int) -> Iterator[Bound]:
    """Require indices to be in range and distinct. Bounds are checked in order, so later ones may use the indices."""
    yield Bound(name, indices, indices.clamp(0, size - 1), problem="An index is unwritten, or past the end of its row.")
    if indices.dim() > 1:
        repeats = (indices.sort(-1).values.diff(dim=-1) == 0).sum(-1)
        yield Bound(f"repeats in {name}", repeats, torch.zeros_like(repeats), problem="An index is chosen twice.")
