"""Quantises by groups on a GPU in one launch, as engines do. PyTorch would need several."""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

_GROUPS = 8
"""The groups that each program quantises."""


@triton.jit(do_not_specialize=["tokens"])
def per_token_group_quant(x, q, scales, tokens, groups, at_once: tl.constexpr, size: tl.constexpr):
    token, group = tl.program_id(0).to(tl.int64), tl.program_id(1) * at_once + tl.arange(0, at_once)
    at, inside = (token * groups + group)[:, None] * size + tl.arange(0, size)[None, :], group < groups
    values = tl.load(x + at, inside[:, None], other=0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(values), 1), 1e-12) / 448
    tl.store(scales + group * tokens + token, scale, inside)
    tl.store(q + at, (values / scale[:, None]).to(tl.float8e4nv), inside[:, None])


def quantize(x: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return codes and scales. The scales are column-major, as the product that follows wants them."""
    tokens, groups = len(x), x.shape[1] // size
    q, scales = x.new_empty(x.shape, dtype=torch.float8_e4m3fn), x.new_empty(groups, tokens, dtype=torch.float32)
    grid = tokens, triton.cdiv(groups, _GROUPS)
    per_token_group_quant[grid](x.contiguous(), q, scales, tokens, groups, _GROUPS, size)
    return q, scales.T
