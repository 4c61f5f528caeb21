import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

MAX_HIDDEN = 16384
TILE = 2048  # The fewest elements for a program. Short rows, such as a head's, share one.
PER_THREAD = 16


@triton.jit(do_not_specialize=["rows"])
def rms_norm_rows(x, weight, y, rows, row_stride, hidden, eps, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """y = x * rsqrt(mean(x²) + eps) * weight."""
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.arange(0, BLOCK)[None, :]
    inside = (row < rows) & (column < hidden)
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    values = tl.load(x + row * row_stride + column, inside, other=0).to(tl.float32)
    scales = tl.load(weight + column, column < hidden).to(tl.float32)
    inverse_rms = tl.rsqrt(tl.sum(values * values, 1, keep_dims=True) / hidden + eps)
    tl.store(y + row * hidden + column, values * inverse_rms * scales, inside)


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    hidden = x.shape[-1]
    if hidden > MAX_HIDDEN:
        raise ValueError(f"a row of {hidden} does not fit one program")
    y = x.new_empty(x.shape)
    if y.numel():
        x = (x if x.stride(-1) == 1 else x.contiguous()).reshape(-1, hidden)
        block = max(triton.next_power_of_2(hidden), 64)
        rows = max(TILE // block, 1)
        rms_norm_rows[(triton.cdiv(len(x), rows),)](
            x, weight.contiguous(), y, len(x), x.stride(0), hidden, eps, rows, block,
            num_warps=min(max(rows * block // (32 * PER_THREAD), 1), 16), launch_pdl=True,
        )  # fmt: skip
    return y
