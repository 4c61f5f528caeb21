import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

MAX_TOKENS = 32
# Memory is only kept busy with 64 KB or more of loads in flight for each program.
ROWS, DEPTH, STAGES = 64, 256, 3


@triton.jit(do_not_specialize=["tokens"])
def project(x, weight, y, tokens, width, depth, TOKENS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr):
    """y = x @ weight.T. A program streams its rows of the weight once, past all the tokens."""
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    token, at = tl.arange(0, TOKENS)[None, :], tl.arange(0, DEPTH)
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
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
            16 if tokens <= 16 else 32, ROWS, DEPTH, num_stages=STAGES, launch_pdl=True,
        )  # fmt: skip
    return y
