"""Paged decode attention, whose work is shared out on the GPU.

One CUDA graph serves every length, so the host cannot choose the splits. Each program reads all the lengths instead,
cuts the batch into chunks of about equal size, and takes one. A long request among short ones then gets most programs.
"""

import math

import torch
import triton
import triton.language as tl
from streaming import warm
from tiles import tile_of
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

REQUESTS = tl.constexpr(64)
DIM = tl.constexpr(128)
JOINED = tl.constexpr(16)  # The chunks that are joined at once.


@triton.jit
def _chunks(lengths, shares, TILE: tl.constexpr):
    """Return how many chunks each request is cut into. They add up to at most `shares` and one for each request."""
    tiles = tl.cdiv(lengths, TILE)
    return tl.cdiv(tiles, tl.maximum(tl.cdiv(tl.sum(tiles), shares), 1))


@triton.jit
def _find(chunk, lengths, shares, TILE: tl.constexpr):
    """Return a chunk's request, its first token, its end, and whether it is the whole request. A spare one is empty."""
    counts = _chunks(lengths, shares, TILE)
    place = chunk - (tl.cumsum(counts, 0) - counts)
    span = tl.cdiv(lengths, tl.maximum(counts, 1) * TILE) * TILE
    first, is_own = place * span, (place >= 0) & (place < counts)
    # Each pair shares one reduction.
    bounds = tl.sum(tl.where(is_own, first.to(tl.int64) << 32 | tl.minimum(first + span, lengths), 0))
    owner = tl.sum(tl.where(is_own, 2 * tl.arange(0, REQUESTS) + (counts == 1), 0))
    return (owner // 2).to(tl.int64), (bounds >> 32).to(tl.int32), bounds.to(tl.int32), owner % 2 == 1


@triton.jit
def _at(cache, strides, block, offset, head):
    block, offset = block.to(tl.int64), offset.to(tl.int64)
    return (cache + block * strides[0] + offset * strides[1] + head.to(tl.int64) * strides[2])[:, None]


@triton.jit(do_not_specialize=["requests", "table_width", "blocks", "group", "shares", "lead"])
def attend(
    q, k_cache, v_cache, block_table, seq_lens, o, parts, log_totals, k_strides, v_strides,
    requests, table_width, blocks, group, shares, lead, scale,
    BLOCK_SIZE: tl.constexpr, GROUP: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """softmax(scale · q kᵀ) v over one chunk, for the query heads that share a KV head, so each key is read once."""
    kv_head, chunk, each = tl.program_id(0), tl.program_id(1), tl.arange(0, REQUESTS)
    member, column, place = tl.arange(0, GROUP), tl.arange(0, DIM), tl.arange(0, TILE)

    # Before the wait the lengths and the table may be stale. They only guess at what to prefetch, and stay out of L1.
    lengths = tl.load(seq_lens + each, each < requests, other=0, cache_modifier=".cg")
    request, first, end, _ = _find(chunk, tl.minimum(tl.maximum(lengths, 0), table_width * BLOCK_SIZE), shares, TILE)
    if end - first <= lead * TILE:
        gdc_launch_dependents()
    if first < end:
        at, line = tl.minimum(first + place, end - 1), tl.arange(0, DIM // 64)[None, :] * 64
        block = tl.load(block_table + request * table_width + at // BLOCK_SIZE, cache_modifier=".cg")
        block = tl.minimum(tl.maximum(block, 0), blocks - 1)
        warm(_at(k_cache, k_strides, block, at % BLOCK_SIZE, kv_head) + line)
        warm(_at(v_cache, v_strides, block, at % BLOCK_SIZE, kv_head) + line)
    gdc_wait()

    request, first, end, is_whole = _find(chunk, tl.load(seq_lens + each, each < requests, other=0), shares, TILE)
    if first < end:
        heads, head, is_member = tl.num_programs(0) * group, kv_head * group + member, member < group
        in_q = (request * heads + head[None, :]) * DIM + column[:, None]
        queries = tl.load(q + in_q, is_member[None, :], other=0)
        largest, totals = tl.full([GROUP], float("-inf"), tl.float32), tl.zeros([TILE, GROUP], tl.float32)
        weighted = tl.zeros([DIM, GROUP], tl.float32)
        for start in range(first, end, TILE):
            token = start + place
            page = tl.load(block_table + request * table_width + token // BLOCK_SIZE, token < end, other=0)
            # Unused slots may hold NaN, so they are never loaded: a weight of zero would not remove them.
            used, offset = token[:, None] < end, token % BLOCK_SIZE
            keys = tl.load(_at(k_cache, k_strides, page, offset, kv_head) + column[None, :], used, other=0)
            values = tl.load(_at(v_cache, v_strides, page, offset, kv_head) + column[None, :], used, other=0)
            if end - start <= lead * TILE:
                gdc_launch_dependents()
            # With keys and the head's columns as their rows, both products are tall enough for wgmma.
            scores = tl.where(used, tl.dot(keys, queries) * scale, float("-inf"))
            new_largest = tl.maximum(largest, tl.max(scores, 0))
            weights, decay = tl.exp2(scores - new_largest[None, :]), tl.exp2(largest - new_largest)[None, :]
            weighted = tl.dot(tl.trans(values), weights.to(values.dtype), weighted * decay)
            totals, largest = totals * decay + weights, new_largest
        total = tl.sum(totals, 0)
        weighted /= total[None, :]
        if is_whole:
            tl.store(o + in_q, weighted, is_member[None, :])
        else:
            row = chunk * heads + head
            tl.store(parts + row[None, :] * DIM + column[:, None], weighted, is_member[None, :])
            tl.store(log_totals + row, largest + tl.log2(total), is_member)


@triton.jit(do_not_specialize=["shares"])
def join(parts, log_totals, seq_lens, o, shares, TILE: tl.constexpr):
    """The mean of a head's chunks, each weighted by its sum of exponentials. Padding gets zeros."""
    gdc_launch_dependents()
    head, heads, request = tl.program_id(0), tl.num_programs(0), tl.program_id(1)
    each, column = tl.arange(0, REQUESTS), tl.arange(0, DIM)
    gdc_wait()
    lengths = tl.load(seq_lens + each, each < tl.num_programs(1), other=0)
    counts = _chunks(lengths, shares, TILE)
    first, count = tl.sum(tl.where(each < request, counts, 0)), tl.sum(tl.where(each == request, counts, 0))
    if count != 1:
        largest, total, weighted = float("-inf"), 0.0, tl.zeros([DIM], tl.float32)
        for start in range(first, first + count, JOINED):
            chunk = start + tl.arange(0, JOINED)
            row, inside = chunk * heads + head, chunk < first + count
            logs = tl.load(log_totals + row, inside, other=float("-inf"))
            means = tl.load(parts + row[:, None] * DIM + column[None, :], inside[:, None], other=0)
            new_largest = tl.maximum(largest, tl.max(logs))
            weights, decay = tl.exp2(logs - new_largest), tl.exp2(largest - new_largest)
            weighted = weighted * decay + tl.sum(means * weights[:, None], 0)
            total, largest = total * decay + tl.sum(weights), new_largest
        tl.store(o + (request * heads + head) * DIM + column, weighted / tl.maximum(total, 1.0))


def attention_decode(q, k_cache, v_cache, block_table, seq_lens, scale, out):
    (requests, heads, _), (blocks, block_size, kv_heads) = q.shape, k_cache.shape[:3]
    if requests:
        tile, group = tile_of("attention", requests), heads // kv_heads
        shares = max(tile.programs // kv_heads, 1)
        parts = q.new_empty(shares + requests, heads, DIM.value, dtype=torch.float32)
        log_totals = q.new_empty(shares + requests, heads, dtype=torch.float32)
        attend[(kv_heads, shares + requests)](
            q.contiguous(), k_cache, v_cache, block_table, seq_lens, out, parts, log_totals,
            k_cache.stride()[:3], v_cache.stride()[:3], requests, block_table.shape[1], blocks, group, shares,
            tile.lead, scale * math.log2(math.e), block_size, max(triton.next_power_of_2(group), 16), tile.rows,
            num_stages=tile.stages, launch_pdl=True,
        )  # fmt: skip
        join[(heads, requests)](parts, log_totals, seq_lens, out, shares, tile.rows, num_warps=1, launch_pdl=True)
    return out
