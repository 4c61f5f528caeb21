import torch
import triton
import triton.language as tl

GROUP = 128
GROUPS = 8  # for each program


@triton.jit
def quantize_groups(x, q, scales, tokens, groups, GROUPS: tl.constexpr, GROUP: tl.constexpr):
    """scale = max(|x|) / 448; q = x / scale, for each group. 448 is the largest e4m3."""
    token, group = tl.program_id(0).to(tl.int64), tl.program_id(1) * GROUPS + tl.arange(0, GROUPS)
    at, inside = (token * groups + group)[:, None] * GROUP + tl.arange(0, GROUP)[None, :], group < groups
    values = tl.load(x + at, inside[:, None], other=0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(values), 1), 1e-12) / 448
    tl.store(scales + group.to(tl.int64) * tokens + token, scale, inside)
    tl.store(q + at, (values / scale[:, None]).to(tl.float8e4nv), inside[:, None])


def quantize_fp8_groups(x: torch.Tensor):
    tokens, groups = len(x), x.shape[1] // GROUP
    q, scales = x.new_empty(x.shape, dtype=torch.float8_e4m3fn), x.new_empty(groups, tokens, dtype=torch.float32)
    if tokens:
        quantize_groups[tokens, triton.cdiv(groups, GROUPS)](x.contiguous(), q, scales, tokens, groups, GROUPS, GROUP)
    return q, scales.T
