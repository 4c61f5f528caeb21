import torch
import triton
import triton.language as tl

TILE = 64


@triton.jit(do_not_specialize=["table_width", "block_size", "kv_heads", "group"])
def attend_by_request(
    q, k_cache, v_cache, block_table, seq_lens, o, table_width, block_size, kv_heads, group, scale,
    TILE: tl.constexpr, ROWS: tl.constexpr, DIM: tl.constexpr,
):  # fmt: skip
    """o = softmax(scale · q kᵀ) v. The query heads of a group are the rows of one product with their keys."""
    request, rows, columns = tl.program_id(0).to(tl.int64), tl.arange(0, ROWS)[:, None], tl.arange(0, DIM)[None, :]
    length = tl.load(seq_lens + request)
    for head in range(kv_heads):
        own = ((request * kv_heads + head) * group + rows) * DIM + columns
        queries = tl.load(q + own, rows < group, other=0)
        largest = tl.full([ROWS], float("-inf"), tl.float32)
        total, weighted = tl.zeros([ROWS], tl.float32), tl.zeros([ROWS, DIM], tl.float32)
        for start in range(0, length, TILE):
            at = start + tl.arange(0, TILE)
            blocks = tl.load(block_table + request * table_width + at // block_size, at < length, other=0)
            slots = blocks.to(tl.int64) * block_size + at % block_size
            # Unused slots may hold NaN, so they are never loaded.
            places, inside = (slots[:, None] * kv_heads + head) * DIM + columns, (at < length)[:, None]
            keys, values = tl.load(k_cache + places, inside, other=0), tl.load(v_cache + places, inside, other=0)
            scores = tl.where((at < length)[None, :], tl.dot(queries, tl.trans(keys)) * scale, float("-inf"))
            new_largest = tl.maximum(largest, tl.max(scores, 1))
            weights, decay = tl.exp(scores - new_largest[:, None]), tl.exp(largest - new_largest)
            weighted = weighted * decay[:, None] + tl.dot(weights.to(values.dtype), values)
            total, largest = total * decay + tl.sum(weights, 1), new_largest
        tl.store(o + own, weighted / total[:, None], rows < group)


def attention_decode(q, k_cache, v_cache, block_table, seq_lens, scale) -> torch.Tensor:
    requests, heads, head_dim = q.shape
    _, block_size, kv_heads, _ = k_cache.shape
    if q.dtype == torch.float32 or head_dim not in (64, 128):
        raise ValueError("only 16-bit heads of 64 or 128 are supported")
    o, group = q.new_empty(q.shape), heads // kv_heads
    if requests:
        attend_by_request[(requests,)](
            q.contiguous(), k_cache.contiguous(), v_cache.contiguous(), block_table, seq_lens, o,
            block_table.shape[1], block_size, kv_heads, group, scale,
            TILE, max(triton.next_power_of_2(group), 16), head_dim,
        )  # fmt: skip
    return o
