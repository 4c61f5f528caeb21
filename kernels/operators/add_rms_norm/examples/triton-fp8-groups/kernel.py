import torch
import triton
import triton.language as tl

GROUP = 128
MAX_HIDDEN = 16384


@triton.jit(do_not_specialize=["tokens", "groups"])
def norm_and_quantize_rows(
    x, residual, weight, q, scales, total, tokens, groups, eps, GROUPS: tl.constexpr, GROUP: tl.constexpr
):
    """total = x + residual; y = rms_norm(total); for each group of y, scale = max(|y|) / 448 and q = y / scale."""
    token, group = tl.program_id(0).to(tl.int64), tl.arange(0, GROUPS)
    columns, inside = group[:, None] * GROUP + tl.arange(0, GROUP)[None, :], (group < groups)[:, None]
    at = token * groups * GROUP + columns
    values = tl.load(x + at, inside, other=0).to(tl.float32) + tl.load(residual + at, inside, other=0).to(tl.float32)
    tl.store(total + at, values, inside)
    inverse_rms = tl.rsqrt(tl.sum(tl.sum(values * values, 1)) / (groups * GROUP) + eps)
    y = values * inverse_rms * tl.load(weight + columns, inside, other=0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(y), 1), 1e-12) / 448
    tl.store(scales + group * tokens + token, scale, group < groups)
    tl.store(q + at, (y / scale[:, None]).to(tl.float8e4nv), inside)


def norm_and_quantize(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float):
    tokens, hidden = x.shape
    if hidden > MAX_HIDDEN:
        raise ValueError(f"a row of {hidden} does not fit one program")
    groups = hidden // GROUP
    q, total = x.new_empty(x.shape, dtype=torch.float8_e4m3fn), x.new_empty(x.shape)
    scales = x.new_empty(groups, tokens, dtype=torch.float32)  # By column, as the product after it wants them.
    if tokens:
        block = max(triton.next_power_of_2(groups), 8)
        norm_and_quantize_rows[(tokens,)](
            x.contiguous(), residual.contiguous(), weight.contiguous(), q, scales, total, tokens, groups, eps,
            block, GROUP, num_warps=min(block // 2, 16),
        )  # fmt: skip
    return q, scales.T, total
