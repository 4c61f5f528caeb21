"""The first head's FP8 by blocks: cuBLAS's product on a GPU, and float32 on a CPU."""

import torch
from torch import Tensor
from torch.nn import functional

from kernels.targets import FP8_BLOCK

_ALIGNMENT = 4
"""cuBLAS wants this to divide the number of tokens, and the length of a row of the weights' scales."""


def aligned(weight_scale: Tensor) -> Tensor:
    """The same scales, in rows with the room that cuBLAS wants after them."""
    groups = weight_scale.shape[1]
    return functional.pad(weight_scale, (0, -groups % _ALIGNMENT))[:, :groups]


def by_column(x_scale: Tensor) -> Tensor:
    return x_scale.T.contiguous().T


def product(x: Tensor, x_scale: Tensor, weight: Tensor, weight_scale: Tensor, dtype: torch.dtype) -> Tensor:
    (tokens, groups), bands = x_scale.shape, len(weight_scale)
    if not x.is_cuda:
        left = _widened(x).view(tokens, groups, FP8_BLOCK) * x_scale[..., None]
        right = _widened(weight).view(bands, -1, groups, FP8_BLOCK) * weight_scale[:, None, :, None]
        return functional.linear(left.flatten(1), right.view(weight.shape)).to(dtype)
    if spare := -tokens % _ALIGNMENT:  # Whatever the spare rows hold stays in rows of the result that are cut off.
        codes, scales = x.new_empty(tokens + spare, x.shape[1]), x_scale.new_empty(groups, tokens + spare).T
        codes[:tokens], scales[:tokens] = x, x_scale
        x, x_scale = codes, scales
    room = groups + -groups % _ALIGNMENT
    padded = (weight_scale if weight_scale.stride(0) == room else aligned(weight_scale)).as_strided(
        (room, bands), (1, room)
    )
    y = functional.scaled_mm(
        x.contiguous(), weight.T,
        by_column(x_scale), functional.ScalingType.BlockWise1x128,
        padded, functional.ScalingType.BlockWise128x128,
        output_dtype=dtype,
    )  # fmt: skip
    return y[:tokens]


def _widened(codes: Tensor) -> Tensor:
    """An e4m3's bits are those of a float16 that is 256 times smaller. Torch's own cast goes one element at a time."""
    return ((codes.view(torch.int8).to(torch.int16) << 7) & ~0x4000).view(torch.float16).float() * 256
