- title: Fused gate, up and GLU GEMV without a check for overlapping buffers
  link: https://github.com/ggml-org/llama.cpp/pull/21566
  project: llama.cpp
  date: 2026-04-07
  outcome: wrong
  operator: gated_mlp
  also: [gelu_mul]
  model: Gemma4
  dtype: float16
  hypothesis: >-
    The CUDA backend computes the gate and up GEMVs and the gated activation in one kernel.
  cause: wrong
  conclusion: >-
    Once the three operations are one kernel, its source buffer can overlap its destination. This was seen with Gemma4
    f16 models and can affect others. The fusion is now skipped when the two ranges overlap.
  retry_when: >-
    The fused kernel's output is known not to share memory with any of its inputs.

- title: fp16 output from cuBLAS for products whose result is fp32
  link: https://github.com/ikawrakow/ik_llama.cpp/pull/1776
  project: ik_llama.cpp
  date: 2026-05-11
  outcome: wrong
  operator: gated_mlp
  hardware: V100
  model: Qwen 3.5 397B A17B
  dtype: float16
  hypothesis: >-
    On SM70, a cuBLAS matrix product with an fp32 destination passed its result through fp16.
  figures: >-
    One output of the shared expert's projection was about -162147 on the CPU reference and -inf on CUDA.
  cause: wrong
  conclusion: >-
    The value was outside the range of fp16, so long prompts ended in non-finite logits. The fix keeps such outputs in
    fp32 on SM70 for all models, since other models and prompts could overflow too.
  retry_when: >-
    Every output of the projection is known to stay within the range of fp16.
