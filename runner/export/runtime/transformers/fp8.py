"""Seats the quantiser in an `FP8Linear`, and the product after it.

transformers does both in one call to a kernel from the Hub. So where a kernel takes one half, the other half is here:
cuBLAS's product on a Hopper GPU, and float32 elsewhere.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..dispatch import Seats
from .modules import is_fp8, rows, stock_forward

BY_TOKEN, BY_GROUPS = QUANTISERS = ("quantize_fp8", "quantize_fp8_groups")
PRODUCT = "block_scaled_gemm"
_FP8, _LARGEST, _BLOCK = torch.float8_e4m3fn, 448, 128
_ALIGNMENT = 4
"""cuBLAS wants this to divide the number of tokens, and the length of a row of the weights' scales."""


def quantiser_of(module: Any) -> str:
    """Return the operator that quantises this module's input, or an empty string if none does."""
    if not is_fp8(module) or module.activation_scale is not None:
        return ""
    if (module.weight.dtype, module.weight_scale_inv.dtype) != (_FP8, torch.float32):
        return ""
    block, depth = tuple(module.block_size or ()), module.in_features
    return BY_TOKEN if block == (1, depth) else BY_GROUPS if block == (_BLOCK, _BLOCK) and not depth % _BLOCK else ""


def linear(seats: Seats, quantiser: str, module: Any, x: Tensor) -> Any:
    pair = seats.try_call(quantiser, rows(x))
    if pair is None and not (quantiser == BY_GROUPS and seats.has(PRODUCT)):
        return stock_forward(module, x)
    return multiply(seats, module, x.dtype, *(pair or quantize_groups(rows(x)))).reshape(*x.shape[:-1], -1)


def multiply(seats: Seats, module: Any, dtype: torch.dtype, codes: Tensor, scales: Tensor) -> Tensor:
    """Compute the module's result from an input that is quantised already."""
    arguments = codes, scales, module.weight, module.weight_scale_inv, dtype
    if scales.dim() == 1:
        return row_product(*arguments)
    y: Tensor | None = seats.try_call(PRODUCT, *arguments)
    return block_product(*arguments) if y is None else y


def quantize_tokens(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1).float().clamp(min=1e-12) / _LARGEST
    return (x / scale[..., None]).clamp(-_LARGEST, _LARGEST).to(_FP8), scale


def quantize_groups(x: Tensor) -> tuple[Tensor, Tensor]:
    if _is_on_hopper(x):
        from . import fp8_kernel  # Triton is installed only on Linux.

        return fp8_kernel.quantize(x, _BLOCK)
    codes, scale = quantize_tokens(torch.unflatten(x, 1, (-1, _BLOCK)))
    return codes.flatten(1), scale


def row_product(x: Tensor, x_scale: Tensor, weight: Tensor, weight_scale: Tensor, dtype: torch.dtype) -> Tensor:
    if _is_on_hopper(x):
        return torch._scaled_mm(
            x.contiguous(), weight.T, x_scale.contiguous()[:, None], weight_scale.T, out_dtype=dtype
        )
    return functional.linear(_widened(x) * x_scale[:, None], _widened(weight) * weight_scale).to(dtype)


def block_product(x: Tensor, x_scale: Tensor, weight: Tensor, weight_scale: Tensor, dtype: torch.dtype) -> Tensor:
    (tokens, groups), bands = x_scale.shape, len(weight_scale)
    if not _is_on_hopper(x):
        left = _widened(x).reshape(tokens, groups, _BLOCK) * x_scale[..., None]
        by_row = weight_scale.repeat_interleave(_BLOCK, 0)[: len(weight), :, None]
        right = _widened(weight).reshape(-1, groups, _BLOCK) * by_row
        return functional.linear(left.flatten(1), right.flatten(1)).to(dtype)
    if spare := -tokens % _ALIGNMENT:  # Whatever the spare rows hold stays in rows of the result that are cut off.
        codes, scales = x.new_empty(tokens + spare, x.shape[1]), x_scale.new_empty(groups, tokens + spare).T
        codes[:tokens], scales[:tokens] = x, x_scale
        x, x_scale = codes, scales
    if spare := -groups % _ALIGNMENT:
        weight_scale = functional.pad(weight_scale, (0, spare))
    y = functional.scaled_mm(
        x.contiguous(), weight.T,
        by_column(x_scale), functional.ScalingType.BlockWise1x128,
        weight_scale.contiguous().view(bands, -1).T, functional.ScalingType.BlockWise128x128,
        output_dtype=dtype,
    )  # fmt: skip
    return y[:tokens]


def by_column(x_scale: Tensor) -> Tensor:
    return x_scale.T.contiguous().T


def _is_on_hopper(x: Tensor) -> bool:
    return x.is_cuda and not torch.version.hip and torch.cuda.get_device_capability(x.device)[0] == 9


def _widened(codes: Tensor) -> Tensor:
    """Convert e4m3 to float32 by its bits, which are those of a float16 that is 256 times smaller.

    Torch's own cast goes one element at a time.
    """
    return ((codes.view(torch.int8).to(torch.int16) << 7) & ~0x4000).view(torch.float16).float() * 256
