- title: Warp reductions that mix padding rows into activation scales
  link: https://github.com/vllm-project/vllm/issues/40047
  project: vLLM
  date: 2026-04-16
  outcome: wrong
  operator: silu_mul
  hardware: GB200
  model: DeepSeek-R1-0528-NVFP4-v2
  dtype: fp4
  hypothesis: >-
    Fused activation and quantisation kernels, among them silu_and_mul_scaled_nvfp4_experts_quantize, ran over batches
    padded for CUDA graphs, on the premise that tokens are independent.
  cause: wrong
  conclusion: >-
    NaN in the padding rows corrupted real tokens, in some kernels through the warp reductions that compute group
    scales. In the SiLU kernel, FlashInfer issue 3057 reports wrong but finite scales, so no NaN shows in the result.
    The thread tracks several such kernels and the stopgaps for them.
  retry_when: >-
    A test with NaN in the padding rows leaves the real rows unchanged.

- title: int32 offsets in the fused SiLU, multiply and FP8 quant kernel
  link: https://github.com/vllm-project/vllm/pull/42201
  project: vLLM
  date: 2026-05-10
  outcome: wrong
  operator: silu_mul
  also: [quantize_fp8_groups]
  hardware: H100
  dtype: fp8
  hypothesis: >-
    The Triton kernel between DeepGEMM's two MoE GEMMs computed its row and column offsets from 32-bit program ids.
  figures: >-
    With N=4096 the first aligned shape to overflow is M=524,416. A warm-up at DPEP=16 with 36k tokens per rank reaches
    an offset of 18.9 billion.
  cause: wrong
  conclusion: >-
    Wide expert parallelism makes the workspace far larger than one rank's batch, so the offsets overflowed and the
    kernel made an illegal memory access. They are now promoted to int64 before the pointer arithmetic.
  retry_when: >-
    The largest workspace, warm-up included, has fewer than 2^31 elements.

- title: Masked overhang tile in the cuTile SwiGLU kernel
  link: https://github.com/linkedin/Liger-Kernel/pull/1407
  project: Liger
  date: 2026-08-25
  outcome: reverted
  operator: silu_mul
  hardware: B200
  model: Qwen2.5
  hypothesis: >-
    The cuTile forward kernel covered a row with large power-of-two tiles and used bounds checks when the width did not
    divide evenly.
  figures: >-
    Widths such as 11008, 13824 and 18944 ran about 1.4x to 1.6x slower.
  cause: guard
  conclusion: >-
    Bounds checking took the kernel off its fast path for widths that common models use. The scheme was replaced by
    splitting the remainder into smaller powers of two that fit exactly, so that no mask is needed.
  retry_when: >-
    Masked loads in cuTile cost no more than unmasked ones.
