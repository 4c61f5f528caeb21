- title: Subtiling the bias in the triton_kernels matmul
  link: https://github.com/triton-lang/triton/pull/7232
  project: Triton
  date: 2025-06-18
  outcome: reverted
  operator: moe_grouped_gemm
  hypothesis: >-
    A change to Triton's kernel library split the handling of the bias into subtiles.
  cause: slower
  conclusion: >-
    It made the MoE matmul slower and was reverted. The revert gives no figures or deeper cause.
  retry_when: >-
    The MoE shapes are benchmarked with the change and do not regress.

- title: Split-K in the Triton fused_moe_kernel
  link: https://github.com/sgl-project/sglang/pull/9486
  project: SGLang
  date: 2025-08-22
  outcome: closed
  operator: moe_grouped_gemm
  also: [moe_layer]
  hardware: H20
  hypothesis: >-
    Splitting the K dimension among thread blocks was to speed up the fused MoE GEMM under tensor parallelism.
  figures: >-
    SPLIT_K=4 was the best setting, and came close to the baseline without beating it.
  cause: slower
  conclusion: >-
    Profiles showed that the baseline already has very high compute throughput, and split-K keeps its one weakness,
    stalls on shared-memory loads. The tl.atomic_add that merges the splits costs time as well.
  retry_when: >-
    A profile shows the MoE GEMM leaving SMs idle, and the splits can be merged without atomics.

- title: Grouped GEMM for the experts during small-batch decode
  link: https://github.com/huggingface/transformers/pull/43126
  project: Transformers
  date: 2026-01-06
  outcome: reverted
  operator: moe_grouped_gemm
  also: [moe_layer]
  hypothesis: >-
    The grouped_mm implementation of the experts, which uses one grouped GEMM for all of them, served decoding as well
    as prefill.
  figures: >-
    batched_mm was ahead up to somewhere between 64 and 512 tokens, depending on the number of experts and on top-k.
  cause: guard
  conclusion: >-
    On few tokens the grouped GEMM loses to batched_mm, above all under torch.compile, so generation now switches to
    batched_mm for the decode stage.
  retry_when: >-
    Decode batches are large, or the grouped GEMM beats the batched product on a few tokens.

- title: Small-batch optimisation of the grouped matmul operator on Ascend
  link: https://github.com/vllm-project/vllm-ascend/pull/7557
  project: vLLM Ascend
  date: 2026-03-23
  outcome: reverted
  operator: moe_grouped_gemm
  hardware: Ascend
  model: Qwen3-Next
  hypothesis: >-
    A custom GMM (grouped matmul) operator was optimised for small batches.
  figures: >-
    Qwen3-Next's score on 150 GSM8K items fell from 98 to 91. The original pull request, 7100, had cut Qwen3-30B's time
    per output token from 7.9 ms to 7.0 ms at batch 1, and from 13.6 ms to 13.5 ms at batch 16.
  cause: in_the_model
  conclusion: >-
    The change lowered the model's accuracy and was reverted. The revert does not say which part of the kernel was at
    fault.
  retry_when: >-
    The operator keeps the model's GSM8K score.
