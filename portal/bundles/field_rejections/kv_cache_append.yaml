- title: Overlapping the K and V cache writes on two streams
  link: https://github.com/sgl-project/sglang/pull/16273
  project: SGLang
  date: 2026-01-01
  outcome: reverted
  operator: kv_cache_append
  hardware: B200
  hypothesis: >-
    Keys and values were stored with native PyTorch operations, overlapped on two CUDA streams to hide their cost.
  figures: >-
    With rows of 64 elements, the two streams took 2.14 µs at batch 1 and 3.61 µs at batch 128, against 1.01 and 1.04 µs
    for the new kernel.
  cause: slower
  conclusion: >-
    The native writes remained slow even when overlapped. A dedicated JIT store kernel was merged to replace them, tuned
    above all for wide rows such as the 1024 elements of Llama 3.1 8B on one GPU.
  retry_when: >-
    No dedicated store kernel supports the cache layout.

- title: Fused RoPE and cache store that writes K only to the cache
  link: https://github.com/sgl-project/sglang/pull/19636
  project: SGLang
  date: 2026-03-02
  outcome: wrong
  operator: kv_cache_append
  also: [rope]
  hypothesis: >-
    The fused RoPE and KV store kernel wrote rotated keys to the cache without writing them back to the k tensor.
  cause: wrong
  conclusion: >-
    The live k tensor was left unrotated, which was a regression, and the write-back was restored. A reviewer noted that
    the custom op must then also declare that it mutates k.
  retry_when: >-
    Nothing reads k after the kernel except through the cache.

- title: Letting AITER's fused QK norm and mRoPE kernel write the KV cache
  link: https://github.com/ROCm/vllm/pull/941
  project: ROCm vLLM
  date: 2026-05-19
  outcome: closed
  operator: kv_cache_append
  also: [qk_norm_rope]
  model: Qwen3-MoE
  hypothesis: >-
    AITER's fused QK norm and mRoPE kernel can also store to the cache, which would remove the reshape_and_cache launch
    from decode.
  cause: shape_not_served
  conclusion: >-
    The pull request was merged with only the norm and RoPE part, and ruled the cache write out. The cache interleaved K
    and V by block, so the separate views that the kernel needs were not contiguous. The author judged a new layout or a
    copy of the cache much dearer than the small launch that it would save.
  retry_when: >-
    The kernel accepts strided K and V caches, or the backend stores them apart.

- title: Triton fallback for reshape_and_cache on RDNA4
  link: https://github.com/ROCm/aiter/pull/3319
  project: AITER
  date: 2026-05-24
  outcome: closed
  operator: kv_cache_append
  hardware: gfx1201
  hypothesis: >-
    A separate Triton KV cache writer was proposed as a fallback, because the HIP kernel crashed at launch on gfx1201.
  cause: other
  conclusion: >-
    The HIP kernel was correct on that GPU, bit for bit against PyTorch. The crash came from the JIT loader, which
    imported a prebuilt module for another architecture. The author closed the pull request in favour of a separate
    change to the loader.
  retry_when: >-
    The existing kernel fails even when built from source for the running GPU.

- title: One two-output primitive for RoPE and both cache writes
  link: https://github.com/ml-explore/mlx/pull/4297
  project: MLX
  date: 2026-08-16
  outcome: closed
  operator: kv_cache_append
  also: [rope]
  hypothesis: >-
    Rotating K and appending K and V takes three launches and writes K twice. A single primitive that returns both
    caches was tried to fuse them.
  figures: >-
    The two-output form took 328 µs a call on a 134 MB cache.
  cause: slower
  conclusion: >-
    An MLX primitive with two outputs cannot donate its input buffers, so the whole cache was copied for every token.
    The author proposed a single-output kernel for K with an ordinary update for V instead. That pull request was closed
    unmerged.
  retry_when: >-
    The framework can update several outputs in place.
