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
    It was reverted because it had no fallback, which broke the AMD tests, and it skipped the kernel's eligibility
    check. The revert also objects to code that would copy q and k to make them contiguous, although it never ran, and
    to a benchmark without warm-up.
  retry_when: >-
    The call is guarded by the eligibility check, needs no copy and is timed after warm-up.
