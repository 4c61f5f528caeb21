import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def copy_to_pages(k, v, k_cache, v_cache, slots, block_size, width, BLOCK: tl.constexpr):
    """cache[slot // block_size, slot % block_size] = new[token], for keys and values, unless the slot is -1."""
    token = tl.program_id(0).to(tl.int64)
    slot = tl.load(slots + token).to(tl.int32)
    if slot >= 0:
        at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
        # Wrong on purpose past 2^32 elements, where the search over sizes catches it.
        page = ((slot // block_size).to(tl.uint32) * tl.cast(block_size * width, tl.uint32)).to(tl.int64)
        place, inside = page + slot % block_size * width + at, at < width
        keys, values = tl.load(k + token * width + at, inside), tl.load(v + token * width + at, inside)
        tl.store(k_cache + place, keys, inside)
        tl.store(v_cache + place, values, inside)


def kv_cache_append(k, v, k_cache, v_cache, slots) -> None:
    tokens, width = len(k), k.shape[1] * k.shape[2]
    if not (k_cache.is_contiguous() and v_cache.is_contiguous()):
        raise ValueError("the caches must be contiguous")
    if tokens:
        grid = tokens, triton.cdiv(width, BLOCK)
        copy_to_pages[grid](k.contiguous(), v.contiguous(), k_cache, v_cache, slots, k_cache.shape[1], width, BLOCK)
