- title: Reusing the fused GDN decode kernel unchanged for speculative verification
  link: https://github.com/sgl-project/sglang/pull/19775
  project: SGLang
  date: 2026-03-03
  outcome: closed
  operator: gated_delta_decode
  model: Qwen3-Next-80B-A3B-Instruct
  hypothesis: >-
    Target verification ran gating and the recurrent update as two kernels. Calling the existing
    fused_sigmoid_gating_delta_rule_update would make them one.
  figures: >-
    Accuracy fell from 0.83 to 0.35.
  cause: in_the_model
  conclusion: >-
    The decode kernel could not suppress its state write-back, keep intermediate states or follow a tree of drafts, and
    verification needs all three. That first approach was dropped, and the merged version adds these features to the
    kernel.
  retry_when: >-
    The kernel can leave the state uncommitted, cache each step's state and follow the draft tree.

- title: FlashInfer's BF16 GDN decode kernel with negative padding indices
  link: https://github.com/sgl-project/sglang/pull/21861
  project: SGLang
  date: 2026-04-01
  outcome: reverted
  operator: gated_delta_decode
  hardware: GB200
  model: Qwen3.5-397B-A17B
  dtype: bfloat16
  hypothesis: >-
    FlashInfer's BF16-state decode kernel was offered as the GDN backend, including under the no_buffer scheduling
    strategy.
  figures: >-
    After the fix, GSM8K on four GB200s was 0.977 with NVFP4 weights at concurrency 128.
  cause: wrong
  conclusion: >-
    The kernel did not guard against negative padding indices and accessed memory out of bounds, which lowered accuracy,
    so the combination was blocked. This pull request lifted the block after FlashInfer 0.6.7 added a guard.
  retry_when: >-
    The kernel guards against negative slot indices, as it does from FlashInfer 0.6.7.

- title: Indexing the GDN state pool in the kernel with int32 offsets
  link: https://github.com/flashinfer-ai/flashinfer/pull/3230
  project: FlashInfer
  date: 2026-05-05
  outcome: wrong
  operator: gated_delta_decode
  hardware: B200
  model: Qwen3.5
  hypothesis: >-
    The CuTe DSL decode kernels address the state pool directly, multiplying each slot index by the slot stride in
    Int32.
  figures: >-
    With 32 value heads of 128 by 128, the offset overflowed from slot 3972 in the fp32 kernel with vLLM's padded
    stride, and from slot 4096 in the bf16 kernel with a contiguous pool.
  cause: wrong
  conclusion: >-
    A state is so large that a few thousand slots pass the int32 limit. The offset wrapped and caused an illegal memory
    access, which was found during integration into vLLM.
  retry_when: >-
    Slot indices are widened to Int64 as soon as they are loaded.

- title: Rounding beta to the input dtype in the packed GDN decode kernel
  link: https://github.com/vllm-project/vllm/pull/53877
  project: vLLM
  date: 2026-08-26
  outcome: wrong
  operator: gated_delta_decode
  hardware: H100
  model: Qwen3.5
  dtype: bfloat16
  hypothesis: >-
    The packed decode kernel computes the sigmoid gate itself, and rounded it to the activation dtype before using it in
    FP32.
  figures: >-
    On the regression input the kernel gave 0.62109375, where the FP32 reference gives 0.62245935.
  cause: in_the_model
  conclusion: >-
    The rounding error enters the recurrent state at every step and builds up over long generations. The prefill path
    and the standard decode path keep beta in FP32, and the packed kernel now does too.
  retry_when: >-
    The gate stays in FP32 all the way into the state update.
