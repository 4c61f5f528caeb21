import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

# The heads of one token that a program takes, and its warps. Decode waits on latency, and prefill on bandwidth.
FEW_TOKENS = (8, 4)
MANY_TOKENS = (16, 2)


@triton.jit
def norm_and_rotate(
    q, k, q_weight, k_weight, positions, cos_sin, new_q, new_k, q_strides, k_strides, q_heads, kv_heads, half, eps,
    HEADS: tl.constexpr, HALF: tl.constexpr,
):  # fmt: skip
    """One launch for both: each token's programs take its query heads, then its key heads."""
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    q_tiles = tl.cdiv(q_heads, HEADS)
    tiles = q_tiles + tl.cdiv(kv_heads, HEADS)
    token, tile = (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    angles = cos_sin + tl.load(positions + token) * 2 * half
    if tile < q_tiles:
        _heads(q, q_strides, q_weight, angles, new_q, token, tile, q_heads, half, eps, HEADS, HALF)
    else:
        _heads(k, k_strides, k_weight, angles, new_k, token, tile - q_tiles, kv_heads, half, eps, HEADS, HALF)


@triton.jit
def _heads(x, strides, weight, angles, y, token, tile, heads, half, eps, HEADS: tl.constexpr, HALF: tl.constexpr):
    """RMSNorm of each head, then (a, b) -> (a·cos - b·sin, b·cos + a·sin) for its halves."""
    head = tile.to(tl.int64) * HEADS + tl.arange(0, HEADS)[:, None]
    column = tl.arange(0, HALF)[None, :]
    inside = (head < heads) & (column < half)
    x += token * strides[0] + head * strides[1] + column
    a, b = tl.load(x, inside, other=0).to(tl.float32), tl.load(x + half, inside, other=0).to(tl.float32)
    a_scale, b_scale = tl.load(weight + column, column < half), tl.load(weight + half + column, column < half)
    cos, sin = tl.load(angles + column, column < half), tl.load(angles + half + column, column < half)
    inverse_rms = tl.rsqrt(tl.sum(a * a + b * b, 1, keep_dims=True) / (2 * half) + eps)
    a, b = a * inverse_rms * a_scale, b * inverse_rms * b_scale
    y += (token * heads + head) * 2 * half + column
    tl.store(y, a * cos - b * sin, inside)
    tl.store(y + half, b * cos + a * sin, inside)


def qk_norm_rope(
    q: torch.Tensor,
    k: torch.Tensor,
    q_weight: torch.Tensor,
    k_weight: torch.Tensor,
    eps: float,
    positions: torch.Tensor,
    cos_sin: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    (tokens, q_heads, head_dim), kv_heads = q.shape, k.shape[1]
    new_q, new_k = q.new_empty(q.shape), k.new_empty(k.shape)
    if tokens:
        q, k = (each if each.stride(2) == 1 else each.contiguous() for each in (q, k))  # Views of a QKV row stay.
        heads, warps = FEW_TOKENS if tokens <= 128 else MANY_TOKENS
        norm_and_rotate[(tokens * (triton.cdiv(q_heads, heads) + triton.cdiv(kv_heads, heads)),)](
            q, k, q_weight.contiguous(), k_weight.contiguous(), positions, cos_sin, new_q, new_k,
            q.stride()[:2], k.stride()[:2], q_heads, kv_heads, head_dim // 2, eps,
            heads, max(triton.next_power_of_2(head_dim // 2), 32), num_warps=warps, launch_pdl=True,
        )  # fmt: skip
    return new_q, new_k
