import torch
import triton
import triton.language as tl

HEADS = 8  # of one token, for each program


@triton.jit
def rotate_and_append(
    q, k, v, positions, cos_sin, k_cache, v_cache, slots, new_q,
    q_strides, k_strides, v_strides, k_cache_strides, v_cache_strides, q_heads, kv_heads, half, block_size,
    HEADS: tl.constexpr, HALF: tl.constexpr,
):  # fmt: skip
    """Each token's programs rotate its query heads, then rotate its keys and put them in its slot with its values."""
    q_tiles = tl.cdiv(q_heads, HEADS)
    tiles = q_tiles + tl.cdiv(kv_heads, HEADS)
    token, tile = (tl.program_id(0) // tiles).to(tl.int64), (tl.program_id(0) % tiles).to(tl.int64)
    column = tl.arange(0, HALF)[None, :].to(tl.int64)
    angles = cos_sin + tl.load(positions + token) * 2 * half + column
    cos, sin = tl.load(angles, column < half).to(tl.float32), tl.load(angles + half, column < half).to(tl.float32)
    slot = tl.load(slots + token)  # It is -1 for padding.
    if tile < q_tiles:
        head = tile * HEADS + tl.arange(0, HEADS)[:, None]
        inside = (head < q_heads) & (column < half)
        a, b = _halves(q, q_strides, token, head, column, half, inside)
        at = new_q + (token * q_heads + head) * 2 * half + column
        tl.store(at, a * cos - b * sin, inside)
        tl.store(at + half, b * cos + a * sin, inside)
    elif slot >= 0:
        head = (tile - q_tiles) * HEADS + tl.arange(0, HEADS)[:, None]
        inside = (head < kv_heads) & (column < half)
        a, b = _halves(k, k_strides, token, head, column, half, inside)
        first, second = _halves(v, v_strides, token, head, column, half, inside)
        a, b = a * cos - b * sin, b * cos + a * sin
        _put(k_cache, k_cache_strides, slot, block_size, head, column, half, a, b, inside)
        _put(v_cache, v_cache_strides, slot, block_size, head, column, half, first, second, inside)


@triton.jit
def _halves(x, strides, token, head, column, half, inside):
    x += token * strides[0] + head * strides[1]
    first, second = x + column * strides[2], x + (column + half) * strides[2]
    return tl.load(first, inside, other=0).to(tl.float32), tl.load(second, inside, other=0).to(tl.float32)


@triton.jit
def _put(cache, strides, slot, block_size, head, column, half, first, second, inside):
    cache += slot // block_size * strides[0] + slot % block_size * strides[1] + head * strides[2]
    tl.store(cache + column * strides[3], first, inside)
    tl.store(cache + (column + half) * strides[3], second, inside)


def rope_and_append(q, k, positions, cos_sin, v, k_cache, v_cache, slots) -> torch.Tensor:
    (tokens, q_heads, head_dim), kv_heads = q.shape, k.shape[1]
    new_q = q.new_empty(q.shape)
    if tokens:
        rotate_and_append[(tokens * (triton.cdiv(q_heads, HEADS) + triton.cdiv(kv_heads, HEADS)),)](
            q, k, v, positions, cos_sin, k_cache, v_cache, slots, new_q,
            q.stride(), k.stride(), v.stride(), k_cache.stride(), v_cache.stride(),
            q_heads, kv_heads, head_dim // 2, k_cache.shape[1], HEADS, max(triton.next_power_of_2(head_dim // 2), 16),
        )  # fmt: skip
    return new_q
