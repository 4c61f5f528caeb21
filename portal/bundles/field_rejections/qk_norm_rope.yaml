- title: Vulkan fusion of RMSNorm, scale and RoPE on older GPUs
  link: https://github.com/ggml-org/llama.cpp/pull/17134
  project: llama.cpp
  date: 2025-11-10
  outcome: reverted
  operator: qk_norm_rope
  hypothesis: >-
    The Vulkan backend fused rms_norm, mul and rope into one shader on every device.
  figures: >-
    The original pull request, 16977, reported a gain of a couple of percent on models such as Qwen3.
  cause: wrong
  conclusion: >-
    The fused pipelines are not generated on GPUs without float_controls_rte_fp16, yet the fusion still fired and the
    program crashed. It was disabled on those GPUs.
  retry_when: >-
    A fused pipeline exists for devices without that rounding feature.

- title: Storing the normalised head and reloading it for RoPE in one kernel
  link: https://github.com/vllm-project/vllm/pull/48872
  project: vLLM
  date: 2026-07-16
  outcome: wrong
  operator: qk_norm_rope
  hardware: B200
  hypothesis: >-
    The Helion fused_qk_norm_rope kernel wrote the normalised head in place and then loaded its two halves again to
    rotate them.
  figures: >-
    About 0.8% of the outputs were wrong, by up to about 2.1, with num_warps=8.
  cause: nondeterministic
  conclusion: >-
    The store and the loads assigned elements to different threads with no barrier between them, which is a
    read-after-write race. The errors changed from run to run on B200, while the H100 configuration happened to hide
    them.
  retry_when: >-
    The rotation uses values that are not read back from memory written by the same program, or a barrier separates the
    two.

- title: Several heads for each warp in fused QK norm and RoPE
  link: https://github.com/vllm-project/vllm/pull/50903
  project: vLLM
  date: 2026-08-03
  outcome: wrong
  operator: qk_norm_rope
  hardware: H200
  model: Ling-mini-2.0
  dtype: bfloat16
  hypothesis: >-
    A variant of fused_qk_norm_rope processes several heads in each warp instead of one.
  cause: wrong
  conclusion: >-
    With partial NeoX RoPE, only the rotary lanes entered a branch that used full-mask warp shuffles, which is undefined
    behaviour. Every head after a warp's first was corrupted, with NaNs at 8 heads a warp, and issue 51049 reports that
    generation collapsed. The one-head kernel had the same flaw without showing it.
  retry_when: >-
    Every lane named in the mask executes the shuffle, and tests cover rotary_dim below head_dim.
