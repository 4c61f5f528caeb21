- title: PDL launch of CUTLASS GEMMs whose grid waits were compiled out
  link: https://github.com/flashinfer-ai/flashinfer/issues/2708
  project: FlashInfer
  date: 2026-03-06
  outcome: wrong
  operator: block_scaled_gemm
  hardware: SM120
  dtype: fp4
  hypothesis: >-
    The CUTLASS FP4, FP8 and MXFP8 GEMMs were launched with programmatic dependent launch (PDL), so that they overlap
    their neighbours.
  figures: >-
    Under high concurrency on SM120, NaN or garbage appeared in 128-aligned blocks of the output.
  cause: wrong
  conclusion: >-
    These modules were built without the CUTLASS_ENABLE_GDC_FOR_SM100 flag, so CUTLASS's wait_on_dependent_grids
    compiled to nothing. The host still allowed the overlap, so kernels read global memory before the previous kernel
    had finished writing it.
  retry_when: >-
    The compiled kernel is checked to contain griddepcontrol.wait on every architecture that launches it with PDL.

- title: DeepGEMM with power-of-two E8M0 scales for Qwen3.5 on Blackwell
  link: https://github.com/vllm-project/vllm/pull/38083
  project: vLLM
  date: 2026-03-25
  outcome: reverted
  operator: block_scaled_gemm
  also: [quantize_fp8_groups]
  hardware: B200
  model: Qwen3.5-35B-A3B-FP8
  dtype: fp8
  hypothesis: >-
    Block-FP8 linears ran on DeepGEMM, which on Blackwell needs each scale rounded up to a power of two (UE8M0).
  figures: >-
    GSM8K accuracy fell by about 12 points, to a mean of 0.6917 over three runs.
  cause: in_the_model
  conclusion: >-
    The author traces the fall to the coarser scales, whose error adds up over about 80 attention and shared-expert
    projections. For this model family on SM100 and later, the FP8 linears now skip DeepGEMM by default, and with it the
    conversion of the weights at load time.
  retry_when: >-
    The GEMM accepts fp32 scales on Blackwell, or an evaluation shows that the model tolerates E8M0.

- title: An in-house CUTLASS blockwise FP8 GEMM for SM90 and SM100
  link: https://github.com/sgl-project/sglang/pull/30438
  project: SGLang
  date: 2026-07-07
  outcome: reverted
  operator: block_scaled_gemm
  hardware: SM90 and SM100
  dtype: fp8
  hypothesis: >-
    The engine carried its own CUTLASS kernel for block-scaled FP8 linears on Hopper and Blackwell.
  cause: slower
  conclusion: >-
    It was deleted for SM90 and SM100, where DeepGEMM is faster and has more tile sizes, after more than a year without
    development. Only the SM120 version was kept.
  retry_when: >-
    The target GPU is one that DeepGEMM does not serve well, such as SM120 at the time.

- title: FlashInfer's SM90 block-FP8 GEMM for every M, not only swapAB
  link: https://github.com/sgl-project/sglang/pull/32843
  project: SGLang
  date: 2026-07-30
  outcome: reverted
  operator: block_scaled_gemm
  hardware: H200
  dtype: fp8
  hypothesis: >-
    One backend sent every dense block-FP8 linear to FlashInfer's fp8_blockscale_gemm_sm90, whose swapAB kernel suits
    small decode batches.
  figures: >-
    Against DeepGEMM it was 1.05x faster at M=16, 1.42x slower at M=32 to 64 and 1.10x slower at M=850.
  cause: slower
  conclusion: >-
    The entry point hides two kernels and leaves swapAB at M=32. The second kernel loses to DeepGEMM, most of all just
    above that boundary, so the backend was confined to M from 1 to 31.
  retry_when: >-
    FlashInfer's kernel for M of 32 and more catches up with DeepGEMM.

- title: Triton kernel for the dense MXFP8 GEMM on SM120
  link: https://github.com/sgl-project/sglang/pull/33208
  project: SGLang
  date: 2026-08-01
  outcome: reverted
  operator: block_scaled_gemm
  hardware: RTX PRO 6000
  model: Qwen3.6-27B-FP8
  dtype: fp8
  hypothesis: >-
    Dense linears with MXFP8 block scales ran on a Triton GEMM on SM120.
  figures: >-
    FlashInfer's CUTLASS kernel was 1.8x to 6.3x faster on the model's qkv_proj shape and 3.4x to 15x faster on its
    o_proj shape, for M from 1 to 1024. The benchmark took the shapes at TP=1 and assumed MXFP8 weights.
  cause: slower
  conclusion: >-
    The Triton kernel was well behind on most shapes. It was deleted, and MXFP8 linears went to FlashInfer's CUTLASS
    kernel.
  retry_when: >-
    A Triton version matches CUTLASS at M of 32 to 128, where the gap was widest.
