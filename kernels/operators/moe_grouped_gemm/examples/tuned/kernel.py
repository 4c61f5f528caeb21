import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

# A tile's rows, columns and depth, then warps and stages.
FEW_ROWS = (16, 64, 128, 4, 4)
MANY_ROWS = (128, 128, 64, 8, 3)


@triton.jit(do_not_specialize=["count"])
def project_by_expert(
    x, weight, offsets, y, count, width, depth,
    EXPERTS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """y[rows] = x[rows] @ weight[expert].T.

    Each program finds its expert from the offsets, so nothing is sorted, padded or read back beforehand.
    """
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    across = tl.cdiv(width, COLUMNS)
    tile, each = tl.program_id(0) // across, tl.arange(0, EXPERTS)
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    starts, ends = tl.load(offsets + each, each < count, other=0), tl.load(offsets + each + 1, each < count, other=0)
    tiles = tl.cdiv(ends - starts, ROWS)
    tiles_so_far = tl.cumsum(tiles, 0)
    expert = tl.sum((tiles_so_far <= tile).to(tl.int32))
    if expert >= count:  # The grid is as large as any offsets could need.
        return
    first = tl.sum(tl.where(each == expert, starts + (tile - tiles_so_far + tiles) * ROWS, 0))
    row = first.to(tl.int64) + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    has_row, at = row < tl.sum(tl.where(each == expert, ends, 0)), tl.arange(0, DEPTH)

    x += row * depth + at[None, :]
    weight += (expert.to(tl.int64) * width + column) * depth + at[:, None]
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for start in range(0, depth, DEPTH):
        left = tl.load(x + start, has_row & (at[None, :] < depth - start), other=0)
        right = tl.load(weight + start, (column < width) & (at[:, None] < depth - start), other=0)
        total = tl.dot(left, right, total)
    tl.store(y + row * width + column, total, has_row & (column < width))


def moe_grouped_gemm(x: torch.Tensor, weight: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
    tokens, (experts, width, depth) = len(x), weight.shape
    if x.element_size() != 2:
        raise ValueError("the tiles are sized for 16-bit values")
    y = x.new_empty(tokens, width)
    if tokens:
        rows, columns, step, warps, stages = FEW_ROWS if tokens <= 8 * experts else MANY_ROWS
        most_tiles = min(tokens, tokens // rows + experts)
        project_by_expert[(most_tiles * triton.cdiv(width, columns),)](
            x.contiguous(), weight.contiguous(), offsets, y, experts, width, depth,
            max(triton.next_power_of_2(experts), 128), rows, columns, step,
            num_warps=warps, num_stages=stages, launch_pdl=True,
        )  # fmt: skip
    return y
