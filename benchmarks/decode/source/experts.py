"""The routed experts of a small batch, in three launches and with no sorting.

A pair is a token and one of its choices. Each pair has programs, but only the first pair that names an expert keeps
them: they stream that expert's weights once, past all the tokens that chose it.
"""

import torch
import triton
import triton.language as tl
from streaming import TUNED, gated_product, prefetch, product
from tiles import padded, tile_of
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

CHOICES = tl.constexpr(8)
BLOCK = tl.constexpr(256)


@triton.jit
def _pairs(ids, tokens, top_k, TOKENS: tl.constexpr, CACHE: tl.constexpr):
    """Return this program's expert, each token's pair with it or -1, and whether the program is to serve them."""
    own, token, choice = tl.program_id(1), tl.arange(0, TOKENS)[:, None], tl.arange(0, CHOICES)[None, :]
    pair, expert = token * top_k + choice, tl.load(ids + own, cache_modifier=CACHE)
    is_same = tl.load(ids + pair, (token < tokens) & (choice < top_k), other=-1, cache_modifier=CACHE) == expert
    is_first = (expert >= 0) & (tl.min(tl.where(is_same, pair, own)) == own)
    return expert.to(tl.int64), tl.max(tl.where(is_same, pair, -1), 1), is_first


@triton.jit(do_not_specialize=[*TUNED, "top_k"])
def activate_experts(
    x, w_gate_up, ids, activations, tokens, top_k, width, depth, lead,
    TOKENS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """activations[pair] = silu(x @ w_gate[expert].T) * (x @ w_up[expert].T)."""
    top = tl.program_id(0).to(tl.int64) * (ROWS // 2)
    gdc_wait()
    expert, pair, is_first = _pairs(ids, tokens, top_k, TOKENS, "")
    if is_first:
        w_gate, given = w_gate_up + expert * 2 * width * depth, x + tl.arange(0, TOKENS)[None, :] * depth
        w_up = w_gate + width.to(tl.int64) * depth
        values = gated_product(w_gate, w_up, top, width, depth, given, pair[None, :] >= 0, lead, ROWS, DEPTH)
        row = top + tl.arange(0, ROWS // 2)[None, :]
        tl.store(activations + pair[:, None] * width + row, values, (pair[:, None] >= 0) & (row < width))


@triton.jit(do_not_specialize=[*TUNED, "top_k", "experts"])
def project_experts(
    activations, w_down, ids, parts, tokens, top_k, experts, width, depth, ahead_rows, ahead_kilobytes, lead,
    TOKENS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """parts[pair] = activations[pair] @ w_down[expert].T."""
    top = tl.program_id(0).to(tl.int64) * ROWS
    # Before the wait the ids may be stale, so they only guess at what to prefetch, and stay out of L1.
    guess, _, is_wanted = _pairs(ids, tokens, top_k, TOKENS, ".cg")
    if is_wanted & (guess < experts):
        prefetch(w_down + guess * width * depth, top, width, depth, 0, depth, ahead_rows, ahead_kilobytes)
    gdc_wait()
    expert, pair, is_first = _pairs(ids, tokens, top_k, TOKENS, "")
    if is_first:
        row, pairs = top + tl.arange(0, ROWS)[:, None], pair[None, :]
        rows = w_down + (expert * width + row) * depth
        total = product(rows, row < width, activations + pairs * depth, pairs >= 0, 0, depth, lead, DEPTH)
        tl.store(parts + pairs * width + row, total, (pairs >= 0) & (row < width))


@triton.jit(do_not_specialize=["top_k"])
def combine(parts, weights, ids, y, top_k, hidden):
    """y = Σ weights · parts. Nothing wrote the part of an id of -1."""
    gdc_launch_dependents()
    token, choice = tl.program_id(1), tl.arange(0, CHOICES)[:, None]
    pair, column = token * top_k + choice, tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gdc_wait()
    is_routed, shares = tl.load(ids + pair, choice < top_k, other=-1) >= 0, tl.load(weights + pair, choice < top_k)
    values = tl.load(parts + pair * hidden + column[None, :], (choice < top_k) & (column[None, :] < hidden))
    tl.store(y + token * hidden + column, tl.sum(tl.where(is_routed, shares * values, 0), 0), column < hidden)


def moe_layer(x, w_gate_up, w_down, weights, expert_ids):
    (tokens, top_k), (experts, hidden, intermediate) = expert_ids.shape, w_down.shape
    y, pairs = x.new_empty(tokens, hidden), tokens * top_k
    if tokens:
        up, down = tile_of("experts_gate_up", tokens), tile_of("experts_down", tokens)
        activations, parts = x.new_empty(pairs, intermediate), x.new_empty(pairs, hidden, dtype=torch.float32)
        activate_experts[(triton.cdiv(intermediate, up.rows // 2), pairs)](
            x, w_gate_up, expert_ids, activations, tokens, top_k, intermediate, hidden, up.lead,
            padded(tokens), up.rows, up.depth, num_stages=up.stages, launch_pdl=True,
        )  # fmt: skip
        project_experts[(triton.cdiv(hidden, down.rows), pairs)](
            activations, w_down, expert_ids, parts, tokens, top_k, experts, hidden, intermediate,
            down.ahead_rows, down.ahead_kilobytes, down.lead,
            padded(tokens), down.rows, down.depth, num_stages=down.stages, launch_pdl=True,
        )  # fmt: skip
        combine[(triton.cdiv(hidden, BLOCK.value), tokens)](
            parts, weights, expert_ids, y, top_k, hidden, num_warps=2, launch_pdl=True
        )
    return y
