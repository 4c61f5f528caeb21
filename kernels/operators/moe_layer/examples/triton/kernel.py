import torch
import triton
import triton.language as tl

ROWS, COLUMNS, DEPTH = 16, 64, 64
BLOCK = 1024


@triton.jit
def activate(
    x, w_gate_up, order, offsets, activations, top_k, hidden, intermediate,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """activations[pair] = silu(gate) * up, for one expert's pairs. A pair is a token and one of its choices."""
    expert = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1).to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    w_gate, has_column = w_gate_up + expert * 2 * intermediate * hidden, columns < intermediate
    end = tl.load(offsets + expert + 1)
    for start in range(tl.load(offsets + expert), end, ROWS):
        at = start + tl.arange(0, ROWS)[:, None]
        pairs = tl.load(order + at, at < end, other=0)
        gate = _product(x, w_gate, pairs // top_k, at < end, columns, has_column, hidden, DEPTH)
        up = _product(x, w_gate, pairs // top_k, at < end, intermediate + columns, has_column, hidden, DEPTH)
        tl.store(activations + pairs * intermediate + columns, gate * tl.sigmoid(gate) * up, (at < end) & has_column)


@triton.jit
def project_down(
    activations, w_down, order, offsets, parts, hidden, intermediate,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """parts[pair] = activations[pair] @ w_down[expert].T. An expert that nobody chose reads no weight."""
    expert = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1).to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    weight, has_column = w_down + expert * hidden * intermediate, columns < hidden
    end = tl.load(offsets + expert + 1)
    for start in range(tl.load(offsets + expert), end, ROWS):
        at = start + tl.arange(0, ROWS)[:, None]
        pairs = tl.load(order + at, at < end, other=0)
        total = _product(activations, weight, pairs, at < end, columns, has_column, intermediate, DEPTH)
        tl.store(parts + pairs * hidden + columns, total, (at < end) & has_column)


@triton.jit
def _product(x, weight, rows, has_row, columns, has_column, depth, DEPTH: tl.constexpr):
    """A tile of x @ weight.T in float32. Both are dense."""
    total = tl.zeros([rows.shape[0], columns.shape[1]], tl.float32)
    for start in range(0, depth, DEPTH):
        at = start + tl.arange(0, DEPTH)
        left = tl.load(x + rows * depth + at[None, :], has_row & (at[None, :] < depth), other=0)
        right = tl.load(weight + columns * depth + at[:, None], has_column & (at[:, None] < depth), other=0)
        total = tl.dot(left, right, total, input_precision="ieee")  # float32 would otherwise be cut to TF32
    return total


@triton.jit
def combine(parts, weights, expert_ids, y, top_k, hidden, BLOCK: tl.constexpr):
    """y = Σ weights · parts, in a fixed order. Nothing wrote the part of an id of -1."""
    token, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for choice in range(top_k):
        pair = token * top_k + choice
        if tl.load(expert_ids + pair) >= 0:
            total += tl.load(weights + pair) * tl.load(parts + pair * hidden + columns, columns < hidden, other=0)
    tl.store(y + token * hidden + columns, total, columns < hidden)


def moe_layer(x, w_gate_up, w_down, weights, expert_ids) -> torch.Tensor:
    (tokens, top_k), (experts, hidden, intermediate) = expert_ids.shape, w_down.shape
    y = x.new_empty(tokens, hidden)
    if not tokens:
        return y
    # Arithmetic on indices counts as plumbing. None of it waits for the GPU.
    ranked, order = expert_ids.flatten().sort()
    offsets = torch.searchsorted(ranked, torch.arange(experts + 1, dtype=ranked.dtype, device=x.device))
    activations = x.new_empty(tokens * top_k, intermediate)
    parts = x.new_empty(tokens * top_k, hidden, dtype=torch.float32)
    sizes = hidden, intermediate, ROWS, COLUMNS, DEPTH
    activate[(experts, triton.cdiv(intermediate, COLUMNS))](
        x.contiguous(), w_gate_up.contiguous(), order, offsets, activations, top_k, *sizes
    )
    project_down[(experts, triton.cdiv(hidden, COLUMNS))](
        activations, w_down.contiguous(), order, offsets, parts, *sizes
    )
    combine[(tokens, triton.cdiv(hidden, BLOCK))](parts, weights, expert_ids, y, top_k, hidden, BLOCK)
    return y
