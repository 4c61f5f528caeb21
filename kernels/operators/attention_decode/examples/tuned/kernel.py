import math

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

MULTIPROCESSORS = 132  # An H100's. Requests are split until there are two programs for each.
SHORTEST_SPLIT = 256  # Below it, a second launch costs more than the split saves.
MOST_SPLITS = 32
TILE, STAGES = 64, 5
SHORT, SMALL_GROUP = 256, 16  # The tokens and query heads that one tile of `attend_at_once` holds.


@triton.jit(do_not_specialize=["table_width", "kv_heads", "group"])
def attend_at_once(
    q, k_cache, v_cache, block_table, seq_lens, o, k_strides, v_strides, table_width, kv_heads, group,
    scale, BLOCK_SIZE: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """o = softmax(scale · q kᵀ) v, for a request that fits one tile. Its time is latency, not bandwidth.

    The query heads that share a KV head are in one product, so each key is read once.
    """
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    request, kv_head = (tl.program_id(0) // kv_heads).to(tl.int64), tl.program_id(0) % kv_heads
    member, column, at = tl.arange(0, GROUP)[:, None], tl.arange(0, DIM)[None, :], tl.arange(0, TILE)
    heads = (tl.program_id(0).to(tl.int64) * group + member) * DIM + column
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    # The table's width guards the blocks, not the length, so these three loads wait for memory together.
    used = at[:, None] < tl.load(seq_lens + request)
    block = tl.load(block_table + request * table_width + at // BLOCK_SIZE, at < table_width * BLOCK_SIZE).to(tl.int64)
    queries = tl.load(q + heads, member < group, other=0)
    # Unused slots may hold NaN, so they are never loaded: a weight of zero would not remove them.
    keys = tl.load(_at(k_cache, k_strides, block, at % BLOCK_SIZE, kv_head) + column, used, other=0)
    values = tl.load(_at(v_cache, v_strides, block, at % BLOCK_SIZE, kv_head) + column, used, other=0)
    # With the keys as its rows, the product is tall enough for wgmma.
    scores = tl.where(used, tl.dot(keys, tl.trans(queries)) * scale, float("-inf"))
    weights = tl.exp2(scores - tl.max(scores, 0)[None, :])
    weighted = tl.dot(tl.trans(weights.to(values.dtype)), values)
    tl.store(o + heads, weighted / tl.sum(weights, 0)[:, None], member < group)


@triton.jit(do_not_specialize=["table_width", "kv_heads", "group"])
def attend(
    q, k_cache, v_cache, block_table, seq_lens, o, log_totals, k_strides, v_strides, table_width, kv_heads, group,
    scale, BLOCK_SIZE: tl.constexpr, GROUP: tl.constexpr, DIM: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """The same a tile at a time, over one split of one request's tokens."""
    gdc_launch_dependents()
    request, kv_head = (tl.program_id(0) // kv_heads).to(tl.int64), tl.program_id(0) % kv_heads
    split, splits = tl.program_id(1), tl.num_programs(1)
    member, column = tl.arange(0, GROUP), tl.arange(0, DIM)[None, :]
    head = tl.program_id(0).to(tl.int64) * group + member
    gdc_wait()
    length = tl.load(seq_lens + request)
    queries = tl.load(q + head[:, None] * DIM + column, (member < group)[:, None], other=0)
    span = tl.cdiv(length, splits * TILE) * TILE
    end = tl.minimum(length, (split + 1) * span)

    largest, total = tl.full([GROUP], float("-inf"), tl.float32), tl.zeros([GROUP], tl.float32)
    weighted = tl.zeros([GROUP, DIM], tl.float32)
    for start in range(split * span, end, TILE):
        at = start + tl.arange(0, TILE)
        block = tl.load(block_table + request * table_width + at // BLOCK_SIZE, at < end, other=0).to(tl.int64)
        keys = tl.load(_at(k_cache, k_strides, block, at % BLOCK_SIZE, kv_head) + column, at[:, None] < end, other=0)
        values = tl.load(_at(v_cache, v_strides, block, at % BLOCK_SIZE, kv_head) + column, at[:, None] < end, other=0)
        scores = tl.where(at[:, None] < end, tl.dot(keys, tl.trans(queries)) * scale, float("-inf"))
        new_largest = tl.maximum(largest, tl.max(scores, 0))
        weights, decay = tl.exp2(scores - new_largest[None, :]), tl.exp2(largest - new_largest)
        weighted = tl.dot(tl.trans(weights.to(values.dtype)), values, weighted * decay[:, None])
        total, largest = total * decay + tl.sum(weights, 0), new_largest

    total = tl.maximum(total, 1.0)  # Only an empty split has less. Its largest score, -inf, gives it no weight.
    row = head * splits + split
    tl.store(o + row[:, None] * DIM + column, weighted / total[:, None], (member < group)[:, None])
    if log_totals is not None:
        tl.store(log_totals + row, largest + tl.log2(total), member < group)


@triton.jit
def _at(cache, strides, block, offset, head):
    return (cache + block * strides[0] + offset.to(tl.int64) * strides[1] + head.to(tl.int64) * strides[2])[:, None]


@triton.jit(do_not_specialize=["splits"])
def join(parts, log_totals, o, splits, SPLITS: tl.constexpr, DIM: tl.constexpr):
    """The mean of a head's splits, each weighted by its sum of exponentials."""
    gdc_launch_dependents()
    head, split, column = tl.program_id(0).to(tl.int64), tl.arange(0, SPLITS), tl.arange(0, DIM)
    row = head * splits + split
    gdc_wait()
    logs = tl.load(log_totals + row, split < splits, other=float("-inf"))
    means = tl.load(parts + row[:, None] * DIM + column[None, :], split[:, None] < splits, other=0)
    weights = tl.exp2(logs - tl.max(logs))
    tl.store(o + head * DIM + column, tl.sum(means * weights[:, None], 0) / tl.sum(weights))


def attention_decode(
    q: torch.Tensor,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
    block_table: torch.Tensor,
    seq_lens: torch.Tensor,
    scale: float,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    (requests, heads, head_dim), (block_size, kv_heads) = q.shape, k_cache.shape[1:3]
    if head_dim not in (64, 128) or q.element_size() != 2 or k_cache.stride(3) != 1 or v_cache.stride(3) != 1:
        raise ValueError("heads must be 64 or 128 dense 16-bit values")
    o = q.new_empty(q.shape) if out is None else out
    if not requests:
        return o
    # The lengths are on the GPU, and reading them would wait for it. The table's width bounds them.
    longest, group = block_table.shape[1] * block_size, heads // kv_heads
    programs = requests * kv_heads
    tensors = q.contiguous(), k_cache, v_cache, block_table, seq_lens
    sizes = k_cache.stride()[:3], v_cache.stride()[:3], block_table.shape[1], kv_heads, group
    scale *= math.log2(math.e)
    if programs <= MULTIPROCESSORS and longest <= SHORT and group <= SMALL_GROUP:
        attend_at_once[(programs,)](
            *tensors, o, *sizes, scale, block_size, SMALL_GROUP, head_dim, SHORT, launch_pdl=True
        )
        return o
    splits = max(min(2 * MULTIPROCESSORS // programs, longest // SHORTEST_SPLIT, MOST_SPLITS), 1)
    parts, log_totals = o, None
    if splits > 1:
        parts = q.new_empty(requests, heads, splits, head_dim, dtype=torch.float32)
        log_totals = q.new_empty(requests, heads, splits, dtype=torch.float32)
    attend[(programs, splits)](
        *tensors, parts, log_totals, *sizes, scale, block_size, max(triton.next_power_of_2(group), 16), head_dim, TILE,
        num_stages=STAGES, launch_pdl=True,
    )  # fmt: skip
    if splits > 1:
        join[(requests * heads,)](parts, log_totals, o, splits, MOST_SPLITS, head_dim, launch_pdl=True)
    return o
