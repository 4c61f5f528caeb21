import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

MAX_HIDDEN = 16384
PER_THREAD = 8


@triton.jit
def add_rms_norm_rows(x, residual, weight, y, total, hidden, eps, BLOCK: tl.constexpr):
    """total = x + residual; y = total * rsqrt(mean(total²) + eps) * weight."""
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0).to(tl.int64) * hidden + column, column < hidden
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    # All three loads come before the first store, so that they wait for memory together.
    values = tl.load(x + at, inside, other=0).to(tl.float32) + tl.load(residual + at, inside, other=0).to(tl.float32)
    scales = tl.load(weight + column, inside).to(tl.float32)
    tl.store(total + at, values, inside)
    tl.store(y + at, values * tl.rsqrt(tl.sum(values * values) / hidden + eps) * scales, inside)


def add_rms_norm(
    x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float
) -> tuple[torch.Tensor, torch.Tensor]:
    tokens, hidden = x.shape
    if hidden > MAX_HIDDEN:
        raise ValueError(f"a row of {hidden} does not fit one program")
    y, total = x.new_empty(x.shape), x.new_empty(x.shape)
    if tokens:
        block = max(triton.next_power_of_2(hidden), 512)
        add_rms_norm_rows[(tokens,)](
            x.contiguous(), residual.contiguous(), weight.contiguous(), y, total, hidden, eps, block,
            num_warps=min(max(block // (32 * PER_THREAD), 1), 16), launch_pdl=True,
        )  # fmt: skip
    return y, total
