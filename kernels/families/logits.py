"""Draws rows of logits, and checks the indices that a kernel chooses from them."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from kernels.contract import Edge
from kernels.draw import Draw, Tensors
from kernels.tolerance import Bound

VOCABULARY = 151936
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


def index_bounds(name: str, indices: Tensor, size: int) -> Iterator[Bound]:
    """Require indices to be in range and distinct. Bounds are checked in order, so later ones may use the indices."""
    yield Bound(name, indices, indices.clamp(0, size - 1), problem="An index is unwritten, or past the end of its row.")
    if indices.dim() > 1:
        repeats = (indices.sort(-1).values.diff(dim=-1) == 0).sum(-1)
        yield Bound(f"repeats in {name}", repeats, torch.zeros_like(repeats), problem="An index is chosen twice.")
