import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

MAX_TOKENS = 32
# Memory is only kept busy with 64 KB or more of loads in flight for each program.
ROWS, DEPTH, STAGES = 64, 256, 3
AHEAD = 16  # The rows of the weight that a program prefetches while it waits.


@triton.jit
def prefetch(weight, top, width, depth, AHEAD: tl.constexpr):
    """Ask L2 for a program's first rows. A hint gives no value, so it is right even before the wait."""
    part = tl.minimum(width - top, AHEAD) * depth // 1024 * 8  # One for each thread, in multiples of 16 bytes.
    if part > 0:
        addresses = (weight + top * depth + tl.arange(0, 128) * part).to(tl.int64) & -16
        operands = [addresses, tl.full([128], 2, tl.int32) * part.to(tl.int32)]
        tl.inline_asm_elementwise("cp.async.bulk.prefetch.L2.global [$1], $2;", "=r,l,r", operands, tl.int32, False, 1)


@triton.jit(do_not_specialize=["tokens"])
def project(
    x, weight, y, tokens, width, depth,
    TOKENS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr, AHEAD: tl.constexpr,
):  # fmt: skip
    """y = x @ weight.T. A program streams its rows of the weight once, past all the tokens."""
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    top = tl.program_id(0).to(tl.int64) * ROWS
    row, token, at = top + tl.arange(0, ROWS)[:, None], tl.arange(0, TOKENS)[None, :], tl.arange(0, DEPTH)
    prefetch(weight, top, width, depth, AHEAD)
    gdc_wait()  # Until here the kernel before may still be running, so no value is loaded.
    weight += row * depth + at[None, :]
    x += token * depth + at[:, None]
    total = tl.zeros([ROWS, TOKENS], tl.float32)
    for start in range(0, depth, DEPTH):
        left = tl.load(weight + start, (row < width) & (at[None, :] < depth - start), other=0)
        right = tl.load(x + start, (token < tokens) & (at[:, None] < depth - start), other=0)
        total = tl.dot(left, right, total)
    tl.store(y + token * width + row, total, (token < tokens) & (row < width))


def qkv_projection(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    (tokens, depth), width = x.shape, len(weight)
    if tokens > MAX_TOKENS or x.element_size() != 2:
        raise ValueError(f"x must be at most {MAX_TOKENS} rows of 16-bit values")
    y = x.new_empty(tokens, width)
    if tokens:
        project[(triton.cdiv(width, ROWS),)](
            x.contiguous(), weight.contiguous(), y, tokens, width, depth,
            16 if tokens <= 16 else 32, ROWS, DEPTH, AHEAD, num_stages=STAGES, launch_pdl=True,
        )  # fmt: skip
    return y
