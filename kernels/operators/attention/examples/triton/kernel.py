import torch
import triton
import triton.language as tl

MAX_HEAD_DIM = 256
QUERIES, KEYS = 32, 32


@triton.jit(do_not_specialize=["requests", "table_width", "group"])
def attend_to_pages(
    q, k_cache, v_cache, block_table, cu_seqlens_q, seq_lens, out, k_strides, v_strides,
    requests, table_width, block_size, group, head_dim, scale,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, DIM: tl.constexpr,
):  # fmt: skip
    """o = softmax(scale · q kᵀ) v for a tile of one request's queries. Its last query sees all its keys."""
    tile, head, heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    request = _owner(tile, cu_seqlens_q, requests, QUERIES)
    q_start, length = tl.load(cu_seqlens_q + request), tl.load(seq_lens + request)
    count = tl.load(cu_seqlens_q + request + 1) - q_start
    first = (tile - q_start // QUERIES - request) * QUERIES
    if first < count:
        rows, columns = first + tl.arange(0, QUERIES)[:, None], tl.arange(0, DIM)[None, :]
        q_at = ((q_start + rows).to(tl.int64) * heads + head) * head_dim + columns
        q_inside = (rows < count) & (columns < head_dim)
        queries = tl.load(q + q_at, q_inside, other=0)
        table = block_table + request.to(tl.int64) * table_width
        largest = tl.full([QUERIES, 1], float("-inf"), tl.float32)
        total, weighted = tl.zeros([QUERIES, 1], tl.float32), tl.zeros([QUERIES, DIM], tl.float32)
        for start in range(0, tl.minimum(length, length - count + first + QUERIES), KEYS):
            at = start + tl.arange(0, KEYS)
            blocks = tl.load(table + at // block_size, at < length, other=0).to(tl.int64)
            # Unused slots may hold NaN, so they are never loaded: a weight of zero would not remove them.
            inside = (at[:, None] < length) & (columns < head_dim)
            keys = _gather(k_cache, k_strides, blocks, at % block_size, head // group, columns, inside)
            # "ieee": float32 inputs would otherwise be cut to TF32.
            scores = tl.dot(queries, tl.trans(keys), input_precision="ieee") * scale
            scores = tl.where(at[None, :] <= length - count + rows, scores, float("-inf"))
            new_largest = tl.maximum(largest, tl.max(scores, 1, keep_dims=True))
            weights, decay = tl.exp(scores - new_largest), tl.exp(largest - new_largest)
            values = _gather(v_cache, v_strides, blocks, at % block_size, head // group, columns, inside)
            weighted = weighted * decay + tl.dot(weights.to(values.dtype), values, input_precision="ieee")
            total, largest = total * decay + tl.sum(weights, 1, keep_dims=True), new_largest
        tl.store(out + q_at, weighted / total, q_inside)


@triton.jit
def _owner(tile, cu_seqlens_q, requests, QUERIES: tl.constexpr):
    """Request r's tiles begin at cu_seqlens_q[r] // QUERIES + r, which leaves each room for a last, partial one."""
    low, high = 0 * requests, requests
    while high - low > 1:
        middle = (low + high) // 2
        has_begun = tl.load(cu_seqlens_q + middle) // QUERIES + middle <= tile
        low, high = tl.where(has_begun, middle, low), tl.where(has_begun, high, middle)
    return low


@triton.jit
def _gather(cache, strides, blocks, offsets, head, columns, inside):
    rows = blocks * strides[0] + offsets * strides[1] + head * strides[2]
    return tl.load(cache + rows[:, None] + columns * strides[3], inside, other=0)


def attention(q, k_cache, v_cache, block_table, cu_seqlens_q, seq_lens, scale, *, out: torch.Tensor) -> None:
    (tokens, heads, head_dim), (block_size, kv_heads) = q.shape, k_cache.shape[1:3]
    if head_dim > MAX_HEAD_DIM:
        raise ValueError(f"a head of {head_dim} does not fit shared memory")
    requests, table_width = block_table.shape
    if tokens:
        # The grid comes from shapes alone, so a CUDA graph can be replayed for any lengths.
        attend_to_pages[(tokens // QUERIES + requests, heads)](
            q.contiguous(), k_cache, v_cache, block_table, cu_seqlens_q, seq_lens, out,
            k_cache.stride(), v_cache.stride(), requests, table_width, block_size, heads // kv_heads, head_dim, scale,
            QUERIES, KEYS, max(triton.next_power_of_2(head_dim), 32), num_stages=2,
        )  # fmt: skip
