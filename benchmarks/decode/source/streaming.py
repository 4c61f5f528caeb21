"""Streams a weight past a few tokens, and keeps memory busy from one launch to the next.

Every kernel here is launched early, while those before it still run, and reads no value until `gdc_wait`. Meanwhile it
asks L2 for the start of its weight. A product lets the next kernels launch `lead` tiles before its own end, so that
their prefetch covers the gap between the two products, and the small kernels in that gap.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents

TUNED = ["tokens", "steps", "ahead_rows", "ahead_kilobytes", "lead"]
"""Kernels are not specialised on these arguments, so tuning them compiles nothing."""


@triton.jit
def warm(addresses):
    """Ask L2 for the lines at these addresses. A hint gives no value, so it is right even before the wait."""
    tl.inline_asm_elementwise("prefetch.global.L2 [$1];", "=r,l", [addresses.to(tl.int64)], tl.int32, False, 1)


@triton.jit
def prefetch(weight, top, width, depth, first, last, rows, kilobytes):
    """Ask L2 for that much of `rows` rows from `top` on, from their column `first`. Each thread asks for one piece.

    With only some of a tile's rows in L2, the product catches up on those while memory delivers the others.
    """
    thread, pieces = tl.arange(0, 128), 128 // rows
    piece = tl.minimum(kilobytes * 4, (last - first) // pieces) // 8 * 8  # In elements, and a multiple of 16 bytes.
    if piece > 0:
        row = tl.minimum(top + thread % rows, width - 1)
        addresses = (weight + row * depth + first + thread // rows * piece).to(tl.int64)
        operands = [addresses, tl.full([128], 2, tl.int32) * piece.to(tl.int32)]
        tl.inline_asm_elementwise("cp.async.bulk.prefetch.L2.global [$1], $2;", "=r,l,r", operands, tl.int32, False, 1)


@triton.jit
def product(rows, has_row, tokens, has_token, first, last, lead, DEPTH: tl.constexpr):
    """Return Σ rows[i][k] · tokens[j][k] over k from `first` to `last`, for a column and a row of pointers."""
    at = tl.arange(0, DEPTH)
    rows, tokens = rows + at[None, :], tokens + at[:, None]
    total = tl.zeros([rows.shape[0], tokens.shape[1]], tl.float32)
    for start in range(first, last, DEPTH):
        left = tl.load(rows + start, has_row & (at[None, :] < last - start), other=0)
        right = tl.load(tokens + start, has_token & (at[:, None] < last - start), other=0)
        if last - start <= lead * DEPTH:
            gdc_launch_dependents()
        total = tl.dot(left, right, total)
    gdc_launch_dependents()
    return total


@triton.jit
def gated_product(w_gate, w_up, top, width, depth, tokens, has_token, lead, ROWS: tl.constexpr, DEPTH: tl.constexpr):
    """Return silu(tokens @ w_gate.T) * (tokens @ w_up.T) for ROWS / 2 rows. The two weights alternate in one tile."""
    place = tl.arange(0, ROWS)[:, None]
    row = top + place // 2
    rows = tl.where(place % 2 == 0, w_gate, w_up) + row * depth
    both = product(rows, row < width, tokens, has_token, 0, depth, lead, DEPTH)
    gate, up = tl.split(tl.reshape(tl.trans(both), [both.shape[1], ROWS // 2, 2]))
    return gate * tl.sigmoid(gate) * up


@triton.jit
def summed(parts, step, inside, SPLITS: tl.constexpr):
    """Add the parts of a product that was split along its depth. They lie `step` elements apart."""
    total = tl.load(parts, inside, other=0)
    for split in tl.static_range(1, SPLITS):
        total += tl.load(parts + split * step, inside, other=0)
    return total
