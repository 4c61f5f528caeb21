"""The QKV product, and one launch for all that lies between it and attention."""

import torch
import triton
import triton.language as tl
from streaming import TUNED, prefetch, product, summed, warm
from tiles import padded, tile_of
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

DIM = tl.constexpr(128)
HALF = tl.constexpr(64)


@triton.jit(do_not_specialize=TUNED)
def project_heads(
    x, w_q, w_k, w_v, parts, tokens, q_width, kv_width, depth, steps, ahead_rows, ahead_kilobytes, lead,
    TOKENS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """parts[split] = x @ cat(w_q, w_k, w_v).T, over that split's `steps` tiles of the depth. ROWS divides a head."""
    top, split, width = tl.program_id(0).to(tl.int64) * ROWS, tl.program_id(1), q_width + 2 * kv_width
    if top < q_width:
        weight = w_q + top * depth
    elif top < q_width + kv_width:
        weight = w_k + (top - q_width) * depth
    else:
        weight = w_v + (top - q_width - kv_width) * depth
    first = split * steps * DEPTH
    last = tl.minimum(first + steps * DEPTH, depth)
    prefetch(weight, 0, ROWS, depth, first, last, ahead_rows, ahead_kilobytes)
    gdc_wait()
    row, token = tl.arange(0, ROWS)[:, None], tl.arange(0, TOKENS)[None, :]
    total = product(weight + row * depth, row < ROWS, x + token * depth, token < tokens, first, last, lead, DEPTH)
    tl.store(parts + (split * tokens + token) * width + top + row, total, token < tokens)


@triton.jit(do_not_specialize=["q_heads", "kv_heads", "block_size", "table_rows"])
def finish_heads(
    parts, q_weight, k_weight, eps, positions, cos_sin, table_rows, k_cache, v_cache, slots, q, k_strides, v_strides,
    q_heads, kv_heads, block_size, SPLITS: tl.constexpr,
):  # fmt: skip
    """Add one head's parts. Normalise and rotate it if it is a query or a key, and cache it if it is no query."""
    head, token, column = tl.program_id(0), tl.program_id(1), tl.arange(0, HALF)
    weight = tl.where(head < q_heads, q_weight, k_weight)
    # Before the wait a position may be stale, so it is only a guess at what to prefetch, and stays out of L1.
    guess = tl.minimum(tl.maximum(tl.load(positions + token, cache_modifier=".cg"), 0), table_rows - 1)
    warm(cos_sin + guess * DIM + 2 * column)
    warm(weight + 2 * column)
    warm(slots + token + 0 * column)
    gdc_launch_dependents()
    gdc_wait()
    angles, slot = cos_sin + tl.load(positions + token) * DIM + column, tl.load(slots + token)
    width = tl.num_programs(0) * DIM
    parts += token * width + head * DIM + column
    a = summed(parts, tl.num_programs(1) * width, column < HALF, SPLITS)
    b = summed(parts + HALF, tl.num_programs(1) * width, column < HALF, SPLITS)
    a_scale, b_scale = tl.load(weight + column), tl.load(weight + HALF + column)
    cos, sin = tl.load(angles).to(tl.float32), tl.load(angles + HALF).to(tl.float32)
    if head < q_heads + kv_heads:
        inverse_rms = tl.rsqrt(tl.sum(a * a + b * b) / DIM + eps)
        a, b = a * inverse_rms * a_scale, b * inverse_rms * b_scale
        a, b = a * cos - b * sin, b * cos + a * sin
    if head < q_heads:
        place = q + (token * q_heads + head) * DIM
    elif head < q_heads + kv_heads:
        place = _in_cache(k_cache, k_strides, slot, block_size, head - q_heads)
    else:
        place = _in_cache(v_cache, v_strides, slot, block_size, head - q_heads - kv_heads)
    if (head < q_heads) | (slot >= 0):  # The slot of padding is -1.
        tl.store(place + column, a)
        tl.store(place + HALF + column, b)


@triton.jit
def _in_cache(cache, strides, slot, block_size, head):
    return cache + slot // block_size * strides[0] + slot % block_size * strides[1] + head.to(tl.int64) * strides[2]


def qkv_to_cache(x, w_q, w_k, w_v, q_weight, k_weight, eps, positions, cos_sin, k_cache, v_cache, slots):
    (tokens, depth), q_heads, kv_heads = x.shape, len(w_q), len(w_k)
    q, tile, heads = x.new_empty(tokens, q_heads, DIM.value), tile_of("qkv", tokens), q_heads + 2 * kv_heads
    if tokens:
        parts = x.new_empty(tile.splits, tokens, heads * DIM.value, dtype=torch.float32)
        project_heads[(heads * DIM.value // tile.rows, tile.splits)](
            x.contiguous(), w_q.contiguous(), w_k.contiguous(), w_v.contiguous(), parts,
            tokens, q_heads * DIM.value, kv_heads * DIM.value, depth, triton.cdiv(depth, tile.splits * tile.depth),
            tile.ahead_rows, tile.ahead_kilobytes, tile.lead,
            padded(tokens), tile.rows, tile.depth, num_stages=tile.stages, launch_pdl=True,
        )  # fmt: skip
        finish_heads[(heads, tokens)](
            parts, q_weight.contiguous(), k_weight.contiguous(), eps, positions, cos_sin, len(cos_sin),
            k_cache, v_cache, slots, q, k_cache.stride()[:3], v_cache.stride()[:3],
            q_heads, kv_heads, k_cache.shape[1], tile.splits, num_warps=1, launch_pdl=True,
        )  # fmt: skip
    return q
