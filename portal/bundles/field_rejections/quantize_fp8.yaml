- title: The per-group FP8 quant kernel reused for per-token quantisation
  link: https://github.com/sgl-project/sglang/pull/3148
  project: SGLang
  date: 2025-01-26
  outcome: closed
  operator: quantize_fp8
  also: [quantize_fp8_groups]
  model: Meta-Llama-3-8B-Instruct-FP8
  dtype: fp8
  hypothesis: >-
    The new CUDA per_token_group_quant_fp8 kernel can quantise per token if its group is set to the whole hidden size,
    so it was tried for W8A8 FP8 linears.
  figures: >-
    Serving throughput fell from 6830 to 5529 tokens/s at an unlimited request rate, and from 1467 to 1401 at a rate of
    8.
  cause: slower
  conclusion: >-
    It did worse than the Triton kernel, because it is designed for quantising by groups rather than by whole rows. It
    was judged fit for DeepSeek-V3's scheme but not for per-token scales.
  retry_when: >-
    The kernel has a path of its own for a group as long as a row.

- title: Hand-written CUDA FP8 quant kernel in front of dense linears
  link: https://github.com/vllm-project/vllm/pull/19830
  project: vLLM
  date: 2025-06-19
  outcome: reverted
  operator: quantize_fp8
  dtype: fp8
  hypothesis: >-
    Dense FP8 linears called the CUDA op scaled_fp8_quant to quantise their input.
  cause: fused
  conclusion: >-
    Written in plain PyTorch, the quantisation lets Inductor generate faster Triton kernels and fuse them with the
    RMSNorm or SiLU and multiply before it. The forward path moved to that form, and the CUDA kernel stayed for work
    done once, such as quantising weights.
  retry_when: >-
    The model runs without torch.compile, or the kernel beats Inductor's fused version rather than the quantisation
    alone.

- title: Multiplying by the reciprocal scale in per-row FP8 quantisation
  link: https://github.com/meta-pytorch/MSLK/pull/224
  project: MSLK
  date: 2026-03-13
  outcome: reverted
  operator: quantize_fp8
  dtype: fp8
  hypothesis: >-
    The Triton row-wise kernel multiplied each value by the FP8 maximum over the row's amax, where the CUDA kernel
    divided by the scale.
  figures: >-
    With true division the two kernels agreed bit for bit.
  cause: other
  conclusion: >-
    The two forms round differently for values on an FP8 rounding boundary, so the kernels' outputs differed. The thread
    calls neither wrong. The change moves the Triton kernel to true division and deletes the CUDA kernel, which it then
    duplicates.
  retry_when: >-
    Nothing depends on bitwise agreement with the kernel that divides.
