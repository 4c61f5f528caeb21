- title: Head-parallel RoPE for every input size
  link: https://github.com/flashinfer-ai/flashinfer/pull/619
  project: FlashInfer
  date: 2024-11-20
  outcome: reverted
  operator: rope
  hypothesis: >-
    RoPE was parallelised over heads, in place of a kernel that reuses each sine and cosine for all heads.
  cause: guard
  conclusion: >-
    Head parallelism wins on small inputs and loses on large ones, where reusing the sines and cosines matters. Its
    first version also gave wrong results for some shapes. The fix dispatches between the two kernels by input shape.
  retry_when: >-
    The input is small, as in decode at low batch size.

- title: Triton autotuning of RoPE keyed on the sequence length
  link: https://github.com/fla-org/flash-linear-attention/issues/228
  project: flash-linear-attention
  date: 2025-03-14
  outcome: reverted
  operator: rope
  hypothesis: >-
    The Triton RoPE kernel included the sequence length T in its autotune key, so that each length had its own
    configuration.
  figures: >-
    Evaluation was about 50 times slower. After the fix, prefill at 4K stayed near 54k TGS and generation was several
    times faster.
  cause: slower
  conclusion: >-
    Lengths vary during evaluation, so the autotuner kept running again. Changing the tuning lost nothing in prefill.
  retry_when: >-
    The set of lengths is small and fixed, or the key does not change with each length.

- title: FlashInfer's RoPE kernel as the default
  link: https://github.com/vllm-project/vllm/pull/21126
  project: vLLM
  date: 2025-07-17
  outcome: closed
  operator: rope
  model: Llama-3.1-8B-Instruct
  hypothesis: >-
    FlashInfer's RoPE kernel was wired into RotaryEmbedding, because it beats vLLM's own CUDA op in microbenchmarks.
  figures: >-
    The kernel was about 2 times faster than the custom op. End to end, against the default PyTorch path, there was no
    noticeable difference.
  cause: other
  conclusion: >-
    The code was merged, but making it the default was dropped because the end-to-end speed did not change. As merged,
    it ran only when the rotary_embedding custom op was enabled.
  retry_when: >-
    An end-to-end benchmark against the default path shows a gain.

- title: AITER's Triton RoPE as the default on ROCm
  link: https://github.com/vllm-project/vllm/pull/35601
  project: vLLM
  date: 2026-02-28
  outcome: reverted
  operator: rope
  hardware: gfx942
  model: Llama 3.1 8B
  hypothesis: >-
    An earlier change made the AITER Triton RoPE kernel the default on ROCm.
  figures: >-
    It was up to 25% slower at a batch size of 3000.
  cause: slower
  conclusion: >-
    It was switched off again because of the loss at large batches. vLLM's own RoPE op stayed on, since it is as fast as
    the unfused PyTorch ops and allows the RoPE and KV cache fusion pass.
  retry_when: >-
    The kernel is retuned for large batches, or chosen only for small ones.

- title: PDL launch of the MLA RoPE and quantise kernels without a wait
  link: https://github.com/lightseekorg/tokenspeed/pull/1000
  project: TokenSpeed
  date: 2026-08-08
  outcome: wrong
  operator: rope
  also: [quantize_fp8]
  hardware: B300
  dtype: fp8
  hypothesis: >-
    Two Triton kernels on the MLA RoPE and FP8 quantisation path were launched with PDL, so that they start while the
    projection GEMM is still running.
  figures: >-
    Under a stress test on 8 GPUs, 25 of 192 requests were corrupted, and none with the fix.
  cause: nondeterministic
  conclusion: >-
    The kernels never executed griddepcontrol.wait, so they could read half-written q and k and produce NaN logits.
    Turning PDL off at only one of the two call sites did not help, which hid the cause.
  retry_when: >-
    Every kernel launched with PDL waits before its first load.
