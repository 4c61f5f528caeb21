"""Holds the state that the layers of one forward pass share."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .modules import stock_forward


class Normed(NamedTuple):
    """Holds the residual stream, with either its norm or the result of a fusion that began with that norm."""

    total: Tensor
    x: Tensor | None = None
    fused: Any = None


class Step(tuple[Tensor, Tensor]):
    """Carries shared state on the rotary embedding's cosines and sines, since the model hands those to every layer."""

    table: tuple[Tensor, Tensor] | None = None
    """`positions` and `cos_sin`, with a row for each token of the pass."""
    normed: Normed | None = None
    """The last layer's output, with the next layer's norm of it."""
    indices: dict[Any, tuple[Tensor, ...]] | None = None


def rotary_embedding(rotates: bool, module: Any, x: Tensor, position_ids: Tensor) -> Step:
    if not rotates:
        return Step(stock_forward(module, x, position_ids))
    cos, sin = stock_forward(
        module, x.new_empty(0, dtype=torch.float32), position_ids
    )  # It takes only x's dtype and device.
    step, half = Step((cos.to(x.dtype), sin.to(x.dtype))), cos.shape[-1] // 2
    cos_sin = torch.cat([cos[..., :half], sin[..., :half]], -1).expand(len(x), -1, -1).flatten(0, 1).contiguous()
    step.table = torch.arange(len(cos_sin), device=x.device), cos_sin
    return step
