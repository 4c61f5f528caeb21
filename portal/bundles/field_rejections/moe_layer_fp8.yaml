- title: DeepGEMM for block-FP8 experts at TP=8
  link: https://github.com/vllm-project/vllm/pull/29346
  project: vLLM
  date: 2025-11-24
  outcome: reverted
  operator: moe_layer_fp8
  hardware: Hopper and Blackwell
  model: DeepSeek-V3
  dtype: fp8
  hypothesis: >-
    DeepGEMM served both the dense block-FP8 linears and the MoE layers by default.
  cause: slower
  conclusion: >-
    Benchmarks on Hopper and Blackwell found that at TP=8 the best mix is DeepGEMM for the dense GEMMs and Triton for
    the experts. DeepGEMM's MoE was switched off by default for block-FP8 models at that TP size.
  retry_when: >-
    The experts' weight shapes differ from those at TP=8, and a serving run shows DeepGEMM ahead.

- title: Plain cast to FP8 with a scale of one in the MoE's first stage
  link: https://github.com/ROCm/aiter/pull/3367
  project: AITER
  date: 2026-05-27
  outcome: wrong
  operator: moe_layer_fp8
  also: [quantize_fp8_groups]
  dtype: fp8
  hypothesis: >-
    The FP8 stage-1 MoE kernels took the activation scale to be 1.0, and the host cast bf16 straight to FP8 without
    computing any scales.
  cause: wrong
  conclusion: >-
    Hidden states beyond the range of e4m3 lost accuracy with no error raised. The shortcut was removed, and the kernel
    now reads real MXFP8 scales from the fused quantise-and-sort step.
  retry_when: >-
    The activations are known to fit the range of e4m3 unscaled.

- title: Writing the MoE's activation scales already TMA-aligned
  link: https://github.com/sgl-project/sglang/pull/32188
  project: SGLang
  date: 2026-07-23
  outcome: wrong
  operator: moe_layer_fp8
  also: [quantize_fp8_groups]
  hardware: H100
  dtype: fp8
  hypothesis: >-
    A unified JIT quant kernel wrote its scales directly in the MN-major, TMA-aligned layout that DeepGEMM's down GEMM
    reads.
  cause: wrong
  conclusion: >-
    DeepGEMM's layout helper then had nothing to do and returned a view that does not own its memory. The caller dropped
    its only reference, so the scales were freed before the GEMM read them and CUDA graph capture crashed. A second bug,
    non-finite values left unsanitised, gave NaN.
  retry_when: >-
    The scale tensor is kept alive when the layout step returns its input, and non-finite values are handled.
