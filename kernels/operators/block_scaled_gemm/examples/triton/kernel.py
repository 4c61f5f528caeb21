import torch
import triton
import triton.language as tl

GROUP = 128
TILE = 64


@triton.jit(do_not_specialize=["tokens", "by_token", "by_group"])
def multiply_blocks(
    x, x_scale, weight, weight_scale, y, tokens, depth, width, by_token, by_group,
    TILE: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    """y = the sum over groups of x_scale · weight_scale · (x @ weight.T)."""
    rows = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE)
    # Past the edge the last row is read again, and never stored.
    row, column = tl.minimum(rows, tokens - 1), tl.minimum(columns, width - 1)
    total = tl.zeros([TILE, TILE], tl.float32)
    for group in range(depth // GROUP):
        at = group * GROUP + tl.arange(0, GROUP)
        left = tl.load(x + row[:, None] * depth + at[None, :])
        right = tl.load(weight + column[None, :] * depth + at[:, None])
        of_rows = tl.load(x_scale + row * by_token + group * by_group)
        of_columns = tl.load(weight_scale + column // GROUP * (depth // GROUP) + group)
        total += tl.dot(left, right) * of_rows[:, None] * of_columns[None, :]
    tl.store(y + rows[:, None] * width + columns[None, :], total, (rows < tokens)[:, None] & (columns < width)[None, :])


def block_scaled_gemm(x, x_scale, weight, weight_scale, dtype: torch.dtype) -> torch.Tensor:
    (tokens, depth), width = x.shape, len(weight)
    y = x.new_empty(tokens, width, dtype=dtype)
    if tokens:
        multiply_blocks[triton.cdiv(tokens, TILE), triton.cdiv(width, TILE)](
            x.contiguous(), x_scale, weight.contiguous(), weight_scale.contiguous(), y,
            tokens, depth, width, *x_scale.stride(), TILE, GROUP,
        )  # fmt: skip
    return y
