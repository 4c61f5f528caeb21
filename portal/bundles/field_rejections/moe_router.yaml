- title: Repeated argmax in topk_softmax with no guard against NaN
  link: https://github.com/vllm-project/vllm/pull/39391
  project: vLLM
  date: 2026-04-09
  outcome: wrong
  operator: moe_router
  hardware: H200
  model: Qwen3.5-397B-A17B-FP8
  hypothesis: >-
    The topkGating kernel picks experts by repeated argmax over the softmax scores, and assumed that the scores are
    finite.
  cause: wrong
  conclusion: >-
    Rows padded for a CUDA graph had NaN logits, and since comparisons with NaN are false, every slot chose expert 0.
    The duplicate ids led FlashInfer's CUTLASS MoE to an illegal memory access. NaN and Inf scores are now set to zero
    before the selection.
  retry_when: >-
    The router returns k distinct experts for a row of NaN.

- title: Fused top-k, softmax and expert scale for the Gemma4 router
  link: https://github.com/sgl-project/sglang/pull/26588
  project: SGLang
  date: 2026-05-28
  outcome: closed
  operator: moe_router
  hardware: H200
  model: gemma-4-26B-A4B-it
  dtype: bfloat16
  hypothesis: >-
    One Triton kernel, gemma4_topk_softmax_scale, was to choose the experts, take the softmax over them and apply each
    expert's scale.
  cause: in_the_model
  conclusion: >-
    It was taken out of the pull request before the merge because it cost precision in bf16 routing. A fusion of the
    router's norm and scale was taken out for the same reason, and the tuned MoE configs were kept.
  retry_when: >-
    The fused kernel is shown to route as precisely as the separate operations in bf16.
