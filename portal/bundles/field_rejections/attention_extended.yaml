- title: Loading attention sinks in pairs, with one clamp for each pair
  link: https://github.com/flashinfer-ai/flashinfer/pull/4525
  project: FlashInfer
  date: 2026-08-14
  outcome: wrong
  operator: attention_extended
  also: [attention_fp8]
  hardware: H100
  dtype: fp8
  hypothesis: >-
    The SM90 XQA epilogue loaded the sinks into a vector padded to a multiple of 8 heads, and clamped the index of each
    pair of elements.
  figures: >-
    The read went up to 12 bytes past the tensor.
  cause: wrong
  conclusion: >-
    The bound counted elements while the index counted pairs, so GQA groups that are not a multiple of 8 read beyond the
    sinks. The stray values reached only masked lanes and the results were right. compute-sanitizer found it.
  retry_when: >-
    Each element's index is clamped, and memcheck passes with odd group sizes and the caching allocator off.

- title: FlashAttention's AOT split schedule for a sliding-window drafter
  link: https://github.com/vllm-project/vllm/pull/54374
  project: vLLM
  date: 2026-08-29
  outcome: reverted
  operator: attention_extended
  hypothesis: >-
    The ahead-of-time split schedule is computed once for all layers. It stayed on whenever the FlashAttention layers
    had a single window configuration.
  figures: >-
    Speculative acceptance fell to 1.0 under full CUDA graphs.
  cause: wrong
  conclusion: >-
    With the target model on another backend, a DFlash drafter was the only FlashAttention user and ran a schedule built
    for the wrong geometry. Acceptance collapsed, and some configurations hit an illegal memory access in
    flash_fwd_combine. The schedule was dropped for such drafters.
  retry_when: >-
    The schedule is built from the geometry of the layers that will use it.

- title: Starting the sliding-window KV loop exactly at the window's edge
  link: https://github.com/vllm-project/vllm/pull/44584
  project: vLLM
  date: 2026-06-04
  outcome: closed
  operator: attention_extended
  hardware: H100
  hypothesis: >-
    Triton unified attention rounds the start of a sliding window down to a tile boundary, so it may visit one tile too
    many. Starting at the first allowed key saves that tile.
  figures: >-
    Pull request 54718 later measured decode latency on B200, with gains of 13.5% at window 128, 5.1% at 512, 2.5% at
    1024 and 0.9% at 4096. RTX 5090 showed none.
  cause: small_speedup
  conclusion: >-
    It was closed without being merged. According to pull request 54718, which proposes the idea again as an option, the
    gain on H100 could hardly be told from noise at realistic window sizes.
  retry_when: >-
    The window is only a few tiles long, so that one tile is a noticeable share.
