import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

MAX_TOKENS = 32
# A program's rows of a weight, the depth of a tile, and stages. They were tuned in a chain of layers.
UP = (64, 128, 4)
DOWN = (32, 256, 6)


@triton.jit(do_not_specialize=["tokens"])
def activate(x, w_gate, w_up, y, tokens, width, depth, TOKENS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr):
    """y = silu(x @ w_gate.T) * (x @ w_up.T). Neither product is written to memory."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    token, at = tl.arange(0, TOKENS)[None, :], tl.arange(0, DEPTH)
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    gdc_launch_dependents()  # The next kernel may start. In a chain of layers, any earlier was slower.
    tile = row * depth + at[None, :]
    x += token * depth + at[:, None]
    gate, up = tl.zeros([ROWS, TOKENS], tl.float32), tl.zeros([ROWS, TOKENS], tl.float32)
    for start in range(0, depth, DEPTH):
        inside = (row < width) & (at[None, :] < depth - start)
        right = tl.load(x + start, (token < tokens) & (at[:, None] < depth - start), other=0)
        gate = tl.dot(tl.load(w_gate + tile + start, inside, other=0), right, gate)
        up = tl.dot(tl.load(w_up + tile + start, inside, other=0), right, up)
    tl.store(y + token * width + row, gate * tl.sigmoid(gate) * up, (token < tokens) & (row < width))


@triton.jit(do_not_specialize=["tokens"])
def project(x, weight, y, tokens, width, depth, TOKENS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr):
    """y = x @ weight.T. A program streams its rows of the weight once, past all the tokens."""
    gdc_launch_dependents()
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    token, at = tl.arange(0, TOKENS)[None, :], tl.arange(0, DEPTH)
    gdc_wait()
    weight += row * depth + at[None, :]
    x += token * depth + at[:, None]
    total = tl.zeros([ROWS, TOKENS], tl.float32)
    for start in range(0, depth, DEPTH):
        left = tl.load(weight + start, (row < width) & (at[None, :] < depth - start), other=0)
        right = tl.load(x + start, (token < tokens) & (at[:, None] < depth - start), other=0)
        total = tl.dot(left, right, total)
    tl.store(y + token * width + row, total, (token < tokens) & (row < width))


def gated_mlp(x: torch.Tensor, w_gate: torch.Tensor, w_up: torch.Tensor, w_down: torch.Tensor) -> torch.Tensor:
    tokens = len(x)
    if tokens > MAX_TOKENS or x.element_size() != 2:
        raise ValueError(f"x must be at most {MAX_TOKENS} rows of 16-bit values")
    for kernel, weights, (rows, step, stages) in ((activate, (w_gate, w_up), UP), (project, (w_down,), DOWN)):
        width, depth = weights[0].shape
        y = x.new_empty(tokens, width)
        if tokens:
            kernel[(triton.cdiv(width, rows),)](
                x.contiguous(), *(each.contiguous() for each in weights), y, tokens, width, depth,
                16 if tokens <= 16 else 32, rows, step, num_stages=stages, launch_pdl=True,
            )  # fmt: skip
        x = y
    return x
