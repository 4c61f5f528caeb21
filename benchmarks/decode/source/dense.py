"""The products that end in the residual, each with the addition and the norm that follow it.

A product of 4,096 rows has too few tiles to keep every SM reading, so it is split along its depth. The norm reads a
whole row anyway, and adds the parts as it does.
"""

import torch
import triton
import triton.language as tl
from streaming import TUNED, gated_product, prefetch, product, summed, warm
from tiles import padded, tile_of
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


@triton.jit(do_not_specialize=TUNED)
def project(
    x, weight, parts, tokens, width, depth, steps, ahead_rows, ahead_kilobytes, lead,
    TOKENS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """parts[split] = x @ weight.T, over that split's `steps` tiles of the depth."""
    top, split = tl.program_id(0).to(tl.int64) * ROWS, tl.program_id(1)
    first = split * steps * DEPTH
    last = tl.minimum(first + steps * DEPTH, depth)
    prefetch(weight, top, width, depth, first, last, ahead_rows, ahead_kilobytes)
    gdc_wait()
    row, token = top + tl.arange(0, ROWS)[:, None], tl.arange(0, TOKENS)[None, :]
    total = product(weight + row * depth, row < width, x + token * depth, token < tokens, first, last, lead, DEPTH)
    tl.store(parts + (split * tokens + token) * width + row, total, (token < tokens) & (row < width))


@triton.jit(do_not_specialize=TUNED)
def activate(
    x, w_gate, w_up, y, tokens, width, depth, ahead_rows, ahead_kilobytes, lead,
    TOKENS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """y = silu(x @ w_gate.T) * (x @ w_up.T). Neither product is written to memory."""
    top, token = tl.program_id(0).to(tl.int64) * (ROWS // 2), tl.arange(0, TOKENS)
    prefetch(w_gate, top, width, depth, 0, depth, ahead_rows // 2, ahead_kilobytes // 2)
    prefetch(w_up, top, width, depth, 0, depth, ahead_rows // 2, ahead_kilobytes // 2)
    gdc_wait()
    given, has_token = x + token[None, :] * depth, token[None, :] < tokens
    values = gated_product(w_gate, w_up, top, width, depth, given, has_token, lead, ROWS, DEPTH)
    row = top + tl.arange(0, ROWS // 2)[None, :]
    tl.store(y + token[:, None] * width + row, values, (token[:, None] < tokens) & (row < width))


@triton.jit
def add_and_normalise(parts, residual, weight, y, total, hidden, eps, SPLITS: tl.constexpr, BLOCK: tl.constexpr):
    """total = Σ parts + residual; y = total * rsqrt(mean(total²) + eps) * weight."""
    row, column = tl.program_id(0) * hidden, tl.arange(0, BLOCK)
    line = tl.minimum(tl.arange(0, BLOCK // 64) * 64, hidden - 1)
    warm(residual + row + line)  # Weights have pushed both out of L2 since the last layer.
    warm(weight + line)
    gdc_launch_dependents()
    gdc_wait()
    inside = column < hidden
    values = summed(parts + row + column, tl.num_programs(0) * hidden, inside, SPLITS).to(tl.float32)
    values += tl.load(residual + row + column, inside, other=0).to(tl.float32)
    scales = tl.load(weight + column, inside).to(tl.float32)
    tl.store(total + row + column, values, inside)
    tl.store(y + row + column, values * tl.rsqrt(tl.sum(values * values) / hidden + eps) * scales, inside)


def output_projection(x, weight, residual, next_weight, eps):
    return _normalised(_projected("output", x, weight), residual, next_weight, eps)


def gated_mlp(x, w_gate, w_up, w_down, residual, weight, eps):
    tokens, (width, depth) = len(x), w_gate.shape
    y, tile = x.new_empty(tokens, width), tile_of("gate_up", tokens)
    if tokens:
        activate[(triton.cdiv(width, tile.rows // 2),)](
            x, w_gate, w_up, y, tokens, width, depth, tile.ahead_rows, tile.ahead_kilobytes, tile.lead,
            padded(tokens), tile.rows, tile.depth, num_stages=tile.stages, launch_pdl=True,
        )  # fmt: skip
    return _normalised(_projected("down", y, w_down), residual, weight, eps)


def add_rms_norm(x, residual, weight, eps):
    return _normalised(x[None], residual, weight, eps)


def _projected(name, x, weight):
    tokens, (width, depth) = len(x), weight.shape
    tile = tile_of(name, tokens)
    parts = x.new_empty(tile.splits, tokens, width, dtype=torch.float32)
    if tokens:
        project[(triton.cdiv(width, tile.rows), tile.splits)](
            x, weight, parts, tokens, width, depth, triton.cdiv(depth, tile.splits * tile.depth),
            tile.ahead_rows, tile.ahead_kilobytes, tile.lead,
            padded(tokens), tile.rows, tile.depth, num_stages=tile.stages, launch_pdl=True,
        )  # fmt: skip
    return parts


def _normalised(parts, residual, weight, eps):
    splits, tokens, hidden = parts.shape
    y, total = torch.empty_like(residual), torch.empty_like(residual)
    if tokens:
        block = max(triton.next_power_of_2(hidden), 2048)
        add_and_normalise[(tokens,)](
            parts, residual, weight, y, total, hidden, eps, splits, block, num_warps=16, launch_pdl=True
        )
    return y, total
