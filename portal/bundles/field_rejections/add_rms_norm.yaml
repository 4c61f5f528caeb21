- title: A HIP fused add and RMSNorm kernel instead of the CK one
  link: https://github.com/ROCm/aiter/pull/1965
  project: AITER
  date: 2026-02-04
  outcome: reverted
  operator: add_rms_norm
  hypothesis: >-
    AITER's fused add and RMSNorm had been moved from the Composable Kernel (CK) implementation to a HIP kernel.
  cause: wrong
  conclusion: >-
    It went back to CK because the residual output was inaccurate. Pull request 2011 repaired the HIP kernel five days
    later, and keeps CK for widths above 8192 and for the model-sensitive mode.
  retry_when: >-
    The residual output is checked as well as the normalised one.

- title: Multiplying by the RMSNorm weight in FP32
  link: https://github.com/vllm-project/vllm/pull/42379
  project: vLLM
  date: 2026-05-12
  outcome: reverted
  operator: add_rms_norm
  also: [rms_norm, qk_norm]
  hardware: A100
  model: LLaDA-2
  hypothesis: >-
    While adding DeepSeek V4, the rms_norm and fused_add_rms_norm kernels were changed to widen the weight to FP32 for
    the last multiplication.
  figures: >-
    Elements differed from the reference by up to about 0.03 in a layer. The thread reports that after 20 layers only
    about 2% of tokens matched.
  cause: in_the_model
  conclusion: >-
    vLLM's reference multiplies in the weight's own dtype, and the mismatch compounded in models with many Q/K norms.
    The earlier rounding order was restored, but the matter is not settled. A comment in issue 42325 disputes that the
    reference should decide it, and in July pull request 49639 found the kernels multiplying in FP32 again.
  retry_when: >-
    The reference for the model also multiplies in FP32.

- title: fused_add_rmsnorm for layers that cast before the weight multiply
  link: https://github.com/sgl-project/sglang/pull/25920
  project: SGLang
  date: 2026-05-21
  outcome: wrong
  operator: add_rms_norm
  dtype: bfloat16
  hypothesis: >-
    RMSNorm always used the fused_add_rmsnorm kernel when a residual was given.
  cause: wrong
  conclusion: >-
    The kernel ignored the cast_x_before_out_mul flag, which only the path without a residual honoured. The first layer
    was right and every later layer silently used the other rounding order.
  retry_when: >-
    The fused kernel implements the flag, or the dispatch falls back when it is set.

- title: A compile-time row stride for contiguous inputs in CuTe DSL norms
  link: https://github.com/flashinfer-ai/flashinfer/pull/3392
  project: FlashInfer
  date: 2026-05-22
  outcome: wrong
  operator: add_rms_norm
  also: [rms_norm, qk_norm]
  hardware: H200
  dtype: float16
  hypothesis: >-
    The CuTe DSL norm kernels had a specialised path for contiguous tensors, with the row stride baked in as a constant.
  figures: >-
    A tensor of 175,000 by 12,288, or about 2.15e9 elements, crashed.
  cause: wrong
  conclusion: >-
    The block index is int32, so its product with the constant stride overflowed beyond 2^31 elements and caused an
    illegal address. The general strided path was safe, because its stride was already int64.
  retry_when: >-
    The row index is widened to int64 before it is multiplied.
