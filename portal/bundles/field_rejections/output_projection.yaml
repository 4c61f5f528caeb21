- title: atomicAdd reduction in the wvSplitKrc skinny GEMM
  link: https://github.com/vllm-project/vllm/pull/35152
  project: vLLM
  date: 2026-02-23
  outcome: wrong
  operator: output_projection
  also: [qkv_projection, gated_mlp]
  hypothesis: >-
    The ROCm split-K skinny GEMM wvSplitKrc summed the partial results of its waves with atomicAdd.
  cause: nondeterministic
  conclusion: >-
    Floating-point addition is not associative, so the results changed from run to run and tests of logprobs failed.
    Turning skinny GEMMs off removed all of the variation, and the language model tests were set to run that way.
  retry_when: >-
    The partial sums are reduced in a fixed order.
