- title: A contiguous-only RMSNorm kernel on q and k split from QKV
  link: https://github.com/vllm-project/vllm/pull/17735
  project: vLLM
  date: 2025-05-06
  outcome: wrong
  operator: qk_norm
  also: [rms_norm]
  hardware: H20
  model: Qwen3-8B
  hypothesis: >-
    The fused RMSNorm kernel should be quicker than native PyTorch for the per-head q and k norms of Qwen3.
  figures: >-
    With a contiguous copy added, eager decode went from 14 ms to 13 ms.
  cause: wrong
  conclusion: >-
    q and k are strided views after the QKV split, and the kernel neither supported nor checked that, so it would
    silently give wrong output for them, and the models had avoided it. This change added a copy and a check. Pull
    request 28103 later gave the kernel strides and removed the copy.
  retry_when: >-
    The kernel takes explicit strides or rejects non-contiguous input.

- title: Calling the fused in-place QK norm without a fallback
  link: https://github.com/sgl-project/sglang/pull/17332
  project: SGLang
  date: 2026-01-19
  outcome: reverted
  operator: qk_norm
  model: FLUX.2
  hypothesis: >-
    The separate q and k norms of Flux2Attention were replaced by a direct call to the fused QK norm kernel.
  figures: >-
    The original pull request, 17241, reported 0.4453 s a denoising step before and 0.4346 s after.
  cause: other
  conclusion: >-
    It was reverted because it had no fallback and broke on AMD, and it skipped the kernel's eligibility check. The
    maintainer also objected to copying q and k to make them contiguous, and to a benchmark without warm-up.
  retry_when: >-
    The call is guarded by the eligibility check, needs no copy and is timed after warm-up.
