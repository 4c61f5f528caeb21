import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

HEADS = 8


@triton.jit
def append(
    k, v, k_cache, v_cache, slots, k_strides, v_strides, k_cache_strides, v_cache_strides, block_size, heads, head_dim,
    HEADS: tl.constexpr, DIM: tl.constexpr,
):  # fmt: skip
    """cache[slot // block_size, slot % block_size] = new[token] for keys and values, unless the slot is -1."""
    gdc_launch_dependents()  # The next kernel may start, and wait as this one does.
    token = tl.program_id(0).to(tl.int64)
    head = tl.program_id(1).to(tl.int64) * HEADS + tl.arange(0, HEADS)[:, None]
    column = tl.arange(0, DIM)[None, :]
    inside = (head < heads) & (column < head_dim)
    gdc_wait()  # Until here the kernel before may still be running, so no tensor is touched.
    # The slot guards only the stores, so the three loads wait for memory together.
    slot = tl.load(slots + token)
    keys = tl.load(k + token * k_strides[0] + head * k_strides[1] + column, inside)
    values = tl.load(v + token * v_strides[0] + head * v_strides[1] + column, inside)
    if slot >= 0:
        block, offset = slot // block_size, slot % block_size
        tl.store(_at(k_cache, k_cache_strides, block, offset, head) + column, keys, inside)
        tl.store(_at(v_cache, v_cache_strides, block, offset, head) + column, values, inside)


@triton.jit
def _at(cache, strides, block, offset, head):
    return cache + block * strides[0] + offset * strides[1] + head * strides[2]


def kv_cache_append(
    k: torch.Tensor, v: torch.Tensor, k_cache: torch.Tensor, v_cache: torch.Tensor, slots: torch.Tensor
) -> None:
    tokens, heads, head_dim = k.shape
    if not tokens:
        return
    if any(each.stride(-1) != 1 for each in (k, v, k_cache, v_cache)):
        raise ValueError("the last dimension must be dense")
    append[(tokens, triton.cdiv(heads, HEADS))](
        k, v, k_cache, v_cache, slots, *(each.stride()[:-1] for each in (k, v, k_cache, v_cache)),
        k_cache.shape[1], heads, head_dim, HEADS, max(triton.next_power_of_2(head_dim), 64), launch_pdl=True,
    )  # fmt: skip
