"""Decides how far an output may be from the reference. Authors have no say in it."""

from dataclasses import dataclass
from math import sqrt

import torch
from torch import Tensor

FLOORS = {torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 1e-2}
FLOORS |= {torch.float64: 1e-5, torch.float8_e4m3fn: 6e-2, torch.float8_e5m2: 1.2e-1}
_FLOAT32_ROUNDING = 2**-24


@dataclass(frozen=True)
class Bound:
    """Each element of `got` must equal `expected`, or lie within `allowed` of it."""

    name: str
    got: Tensor
    expected: Tensor
    allowed: Tensor | float = 0.0
    problem: str = ""


def allowed_error(
    reference: Tensor, plain: Tensor, terms: Tensor | None = None, length: int = 1, floor: float = 0.0
) -> Tensor:
    """Return the bound on each element's error, given the float64 reference and what plain PyTorch returned.

    An element's size is its own magnitude plus that of the `terms` summed into it, or else of its row.
    The bound is that size times the largest of: the dtype's floor; twice plain PyTorch's worst loss on
    these inputs; what a float32 running sum of `length` terms may lose.
    """
    size = reference.abs() + (reference.abs().mean(-1, keepdim=True) if terms is None else terms)
    # Below its smallest normal number a dtype has a fixed step, not a relative one.
    size = size + torch.finfo(plain.dtype).smallest_normal
    plain_loss = ((plain.double() - reference).abs() / size).max().item() if reference.numel() else 0.0
    if not plain_loss < 0.1:
        raise ArithmeticError("plain PyTorch disagrees with the reference, so this case cannot judge")
    return size * max(FLOORS[plain.dtype], floor, 2 * plain_loss, 4 * sqrt(length) * _FLOAT32_ROUNDING)
