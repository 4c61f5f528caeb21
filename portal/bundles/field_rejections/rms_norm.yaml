- title: Squaring in the input's precision in a fast RMSNorm
  link: https://github.com/ml-explore/mlx/pull/862
  project: MLX
  date: 2024-03-20
  outcome: closed
  operator: rms_norm
  hardware: M2 Ultra
  model: Qwen 72B
  hypothesis: >-
    The first version of the fused Metal RMSNorm kernel did not square its inputs in float32.
  figures: >-
    Squaring in float32 changed the measured speed from 84.1 to 83.8 tokens/s. The reviewer does not say on which model;
    the author's own benchmark, at about 85 tokens/s, ran 4-bit Mistral.
  cause: in_the_model
  conclusion: >-
    A reviewer saw underflow with Qwen 72B, and the kernel was changed to square in float32 before it was merged. The
    lower precision had bought almost nothing.
  retry_when: >-
    The activations are known to stay where their squares neither underflow nor overflow.

- title: Caching the row in shared memory between RMSNorm's two passes
  link: https://github.com/vllm-project/vllm/pull/22134
  project: vLLM
  date: 2025-08-03
  outcome: closed
  operator: rms_norm
  dtype: float16
  hypothesis: >-
    rms_norm_kernel reads its input once for the variance and again to normalise. Keeping it in shared memory should
    save one global load.
  figures: >-
    The baseline took 394 µs for 16,384 tokens of width 1024, and the author reports the change as neutral.
  cause: small_speedup
  conclusion: >-
    The author's own benchmark showed no gain from the saved load, and the pull request was not merged.
  retry_when: >-
    A profile shows that the second read of the row really costs memory bandwidth.

- title: Replacing Hugging Face's RMSNorm with a kernel that rounds later
  link: https://github.com/sgl-project/sglang/pull/22931
  project: SGLang
  date: 2026-04-16
  outcome: wrong
  operator: rms_norm
  model: Llama-3.1-8B-Instruct
  dtype: int4
  hypothesis: >-
    The Transformers backend swapped every RMSNorm module for sgl_kernel.rmsnorm, which multiplies by the weight in FP32
    and casts afterwards.
  figures: >-
    With int4 weight-only quantisation, MMLU fell from 0.703 to 0.656, which was three borderline questions.
  cause: in_the_model
  conclusion: >-
    Hugging Face casts before the weight multiply, and the difference of about 1 ULP compounded over 32 layers. Going
    back to the PyTorch module cost too much speed, so a kernel with the same rounding order was added.
  retry_when: >-
    The kernel rounds at the same points as the model's reference.

- title: Forcing the hand-written RMSNorm op on under Inductor on gfx11
  link: https://github.com/ROCm/vllm/pull/1013
  project: ROCm vLLM
  date: 2026-06-22
  outcome: reverted
  operator: rms_norm
  hardware: gfx11
  model: Qwen2.5-VL-3B-Instruct
  dtype: bfloat16
  hypothesis: >-
    The fused RMSNorm custom op was enabled by default on gfx11 in the CUDA graph path, in place of the native code that
    Inductor compiles.
  figures: >-
    The original change, pull request 867, had reported a fall in time to first token from 703 to 631 ms on the same
    model.
  cause: small_speedup
  conclusion: >-
    Two months later, benchmarks showed no measurable benefit, even in the configuration that should have gained most.
    In newer vLLM the +rms_norm setting no longer chooses the kernel at all, since ir_op_priority does.
  retry_when: >-
    The kernel is selected through ir_op_priority and beats the Inductor version end to end.

- title: Choosing RMSNorm's block size from the number of tokens
  link: https://github.com/vllm-project/vllm/pull/48997
  project: vLLM
  date: 2026-07-17
  outcome: wrong
  operator: rms_norm
  also: [add_rms_norm]
  hypothesis: >-
    The RMSNorm kernels, including those fused with quantisation, change their thread block size at 256 tokens.
  figures: >-
    Blocks have up to 1024 threads below 256 tokens and up to 256 from there on. BF16 outputs sometimes differed by 1
    ULP.
  cause: nondeterministic
  conclusion: >-
    The block size sets the order of the reduction, so a row's result depended on the batch and broke batch-invariant
    mode. One kernel already had a guard that fixed only the vector width, which was not enough. The remedy is to pin
    the block size in that mode.
  retry_when: >-
    Batch invariance is not required, or the reduction order is the same for every block size.

- title: A Triton kernel for Gemma's RMSNorm with a weight of 1 + w
  link: https://github.com/vllm-project/vllm/pull/55311
  project: vLLM
  date: 2026-09-04
  outcome: closed
  operator: rms_norm
  also: [add_rms_norm]
  dtype: bfloat16
  hypothesis: >-
    GemmaRMSNorm passes an FP32 weight that the fused kernels reject, so eager mode ran the unfused reference. A Triton
    kernel would do the norm and the optional residual add in one launch.
  figures: >-
    The fallback takes 5 to 6 kernels. Rounding 1 + w to BF16 to reuse the existing kernel changes outputs by up to
    about 3e-2.
  cause: fused
  conclusion: >-
    The kernel was dropped in review in favour of FlashInfer's existing Gemma norm kernels. It could only have helped
    eager mode, because Inductor already fuses the default compiled path.
  retry_when: >-
    The engine runs without torch.compile on a platform that FlashInfer does not serve.
