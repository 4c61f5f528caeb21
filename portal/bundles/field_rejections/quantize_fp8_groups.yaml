- title: TensorRT-LLM's per-token-group FP8 quant kernel as a replacement
  link: https://github.com/sgl-project/sglang/pull/5045
  project: SGLang
  date: 2025-04-07
  outcome: closed
  operator: quantize_fp8_groups
  dtype: fp8
  hypothesis: >-
    TensorRT-LLM's FP8 block-scale kernels, with their activation quantisation, were ported and compared with the
    engine's own.
  figures: >-
    With groups of 128 it took about 1.35x the time of the engine's CUDA kernel at 64 tokens and 4x at 2048 tokens,
    where it was also 2.3x slower than Triton.
  cause: slower
  conclusion: >-
    The ported quant kernel lost to the existing CUDA kernel at each size shown, and to the Triton kernel as well at
    large batches. The port was not merged.
  retry_when: >-
    A later version of the kernel scales better with the number of tokens.

- title: PDL to overlap consecutive quantisation kernels
  link: https://github.com/NVIDIA/TransformerEngine/pull/2114
  project: Transformer Engine
  date: 2025-08-25
  outcome: wrong
  operator: quantize_fp8_groups
  dtype: fp8
  hypothesis: >-
    The quantisation kernels were launched with programmatic dependent launch (PDL) so that one could overlap the next.
  figures: >-
    The original change, pull request 2001, made eight consecutive MXFP8 quantisations of 4096 by 4096 about 1.22x
    faster.
  cause: wrong
  conclusion: >-
    PDL was applied with no check on the neighbouring kernels, which is unsafe when one of them also uses PDL and
    produces the input. Giving the activation kernel PDL and running it before the quantisation produced wrong outputs,
    and a revert was raised.
  retry_when: >-
    The kernel waits on the grid dependency before it reads its input, whatever precedes it.

- title: Block FP8 scale as amax over 448 with no floor
  link: https://github.com/huggingface/kernels-community/pull/680
  project: Hugging Face kernels
  date: 2026-04-30
  outcome: wrong
  operator: quantize_fp8_groups
  dtype: fp8
  hypothesis: >-
    The Triton act_quant kernel took each block's scale straight from its largest magnitude.
  cause: wrong
  conclusion: >-
    A block of zeros got a scale of zero, and dividing by it gave NaN. The fix put a floor of 1e-12 under the scale.
  retry_when: >-
    Blocks of zeros are handled in some other way and are among the test inputs.

- title: Rounding the scale to UE8M0 after the values are quantised
  link: https://github.com/sgl-project/sglang/pull/28418
  project: SGLang
  date: 2026-06-16
  outcome: wrong
  operator: quantize_fp8_groups
  also: [block_scaled_gemm]
  hardware: B200
  model: DeepSeek-V4
  dtype: fp8
  hypothesis: >-
    The wo_a path quantised activations with exact fp32 group scales, and only afterwards rounded the scales up to
    powers of two for DeepGEMM.
  figures: >-
    Scales grew by 1.31x on average and up to 1.99x, and the quantisation error by 14.1x. EAGLE accept length was 2.69
    on Blackwell against 2.76 on an H200.
  cause: wrong
  conclusion: >-
    The values were quantised with one scale and dequantised with another. The rounding has to happen inside the quant
    kernel, before the values are scaled.
  retry_when: >-
    The scale that is stored is the one by which the values were divided.

- title: A separate Triton custom op for group FP8 quant on ROCm
  link: https://github.com/vllm-project/vllm/pull/49621
  project: vLLM
  date: 2026-07-23
  outcome: reverted
  operator: quantize_fp8_groups
  model: DeepSeek-R1
  dtype: fp8
  hypothesis: >-
    Layers that used the tuned Triton block-scaled GEMM quantised their input through a custom op of their own.
  figures: >-
    The quant kernels left unfused took about 9% of decode GPU time at TP=8.
  cause: other
  conclusion: >-
    The op was only a wrapper round the C++ kernel, but the compiler's fusion patterns did not recognise it, so RMSNorm
    and quantisation stayed apart. Removing it let the existing fusion fire.
  retry_when: >-
    A new quant op comes with the fusion patterns that match it.

- title: Reciprocal in place of division for the group quant multiplier
  link: https://github.com/sgl-project/sglang/pull/32616
  project: SGLang
  date: 2026-07-28
  outcome: reverted
  operator: quantize_fp8_groups
  hardware: H20
  model: DeepSeek-V3.2
  dtype: fp8
  hypothesis: >-
    A rewrite of the per-token-group kernel computed its multiplier with an explicit reciprocal and a multiplication
    instead of dividing the FP8 maximum by amax.
  figures: >-
    With division restored and pull request 30393 applied too, MTP accept length on cache replay went from 2.462 to
    3.368, against 3.459 in a cold run. No figure is given for the division alone.
  cause: in_the_model
  conclusion: >-
    The reciprocal shifted FP8 roundings slightly on Hopper. Division was restored, which matches the earlier kernel bit
    for bit. The author did not know how the roundings hurt the model, nor whether this fully cures a decode regression
    reported for GLM-5.2.
  retry_when: >-
    The new arithmetic gives the same codes and scales as the old, or is checked against speculative accept length.
