from vllm.v1.attention.ops.triton_reshape_and_cache_flash import triton_reshape_and_cache_flash


def kv_cache_append(k, v, k_cache, v_cache, slots):
    # The kernel takes a token's heads to be dense. The scales are read only for an FP8 cache.
    k, v = (each if each.stride(1) == each.shape[2] else each.contiguous() for each in (k, v))
    # It also takes both caches to have the same strides, as they do in vLLM. Others are written one at a time.
    apart = [(k, k, k_cache, k_cache), (v, v, v_cache, v_cache)]
    for tensors in [(k, v, k_cache, v_cache)] if k_cache.stride() == v_cache.stride() else apart:
        triton_reshape_and_cache_flash(*tensors, slots, "auto", k_scale=k, v_scale=v)
