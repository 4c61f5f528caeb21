"""Draws rows of activations that are flat, peaked, tied or masked, for the operators that take any values."""

import torch
from torch import Tensor

from kernels.domain import RECORDED, Distribution
from kernels.draw import Draw, Tensors, Values
from kernels.spec import Dims

SHAPED = "flat, peaked, tied and masked rows"


def shaped(x: Tensor) -> Tensor:
    """Give each kind to every fourth row of normal values. Equal terms are powers of two, so their sums are exact."""
    rows = x.reshape(-1, x.shape[-1]).clone()
    rows[0::4] = 2
    rows[1::4] = 8 * (rows[1::4] == rows[1::4].amax(1, keepdim=True))
    rows[2::4] = rows[2::4].sign()
    rows[3::4] *= torch.arange(x.shape[-1], device=x.device) >= x.shape[-1] * 3 // 4
    return rows.view_as(x)


def distributions(names: tuple[str, ...], recorded: Values, dims: Dims) -> dict[str, Distribution]:
    """Return shaped rows for the named inputs, and the recorded values, whose own sizes are `dims`."""

    def values(draw: Draw) -> Tensors:
        return {name: shaped(draw.normal(name)) for name in names}

    return {SHAPED: Distribution(values), RECORDED: Distribution(recorded, dims)}
