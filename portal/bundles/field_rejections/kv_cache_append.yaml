- title: Overlapping the K and V cache writes on two streams
  link: https://github.com/sgl-project/sglang/pull/16273
  project: SGLang
  date: 2026-01-01
  outcome: reverted
  operator: kv_cache_append
  hardware: B200
  hypothesis: >-
    Keys and values were stored with native PyTorch operations, overlapped on two CUDA streams to hide their cost.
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
    Only the norm and RoPE part was adopted. vLLM interleaves K and V by block, so the separate views that the kernel
    needs are not contiguous. Changing the layout or copying the cache would cost much more than the small launch saved.
  retry_when: >-
    The kernel accepts strided K and V caches, or the backend stores them apart.

- title: Triton fallback for reshape_and_cache on RDNA4
  link: https://github.com/ROCm/aiter/pull/3319
  project: AITER
  date: 2026-06-22
  outcome: closed
  operator: kv_cache_append
  hardware: gfx1201
  hypothesis: >-
    A separate Triton KV cache writer was added as a fallback, because the HIP kernel crashed at launch on gfx1201.
  cause: build
  conclusion: >-
    The HIP kernel was correct on that GPU, bit for bit against PyTorch. The crash came from the JIT loader, which
    imported a prebuilt module for another architecture, so the loader was fixed and the new kernel dropped.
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
    The author dropped that design for a single-output kernel for K with an ordinary update for V.
  retry_when: >-
    The framework can update several outputs in place.
