- title: Recovering the sigmoid score by subtracting the bias after top-k
  link: https://github.com/flashinfer-ai/flashinfer/pull/3875
  project: FlashInfer
  date: 2026-07-07
  outcome: wrong
  operator: moe_grouped_router
  hardware: B300
  model: GLM-5.2
  dtype: float32
  hypothesis: >-
    In DeepSeek-style routing without groups, the warp-per-token kernels kept only sigmoid plus bias through the
    selection, and subtracted the bias afterwards to get each expert's weight.
  figures: >-
    The chosen sigmoids can be 1e-8 to 1e-7, against biases of about 12.
  cause: wrong
  conclusion: >-
    In fp32 so small a score vanishes when it is added to the bias, so every chosen expert got a weight of zero. An
    epsilon in the denominator cannot bring the weights back; the kernels now recompute the sigmoid from the original
    logits.
  retry_when: >-
    The biases are never large next to the smallest score that can be chosen.

- title: Sigmoid through tanh, renormalised without an epsilon
  link: https://github.com/flashinfer-ai/flashinfer/pull/3946
  project: FlashInfer
  date: 2026-07-13
  outcome: wrong
  operator: moe_grouped_router
  model: DeepSeek-V3.2
  hypothesis: >-
    The grouped DeepSeek routing kernel computed the sigmoid from tanh and divided the chosen scores by their plain sum.
  cause: wrong
  conclusion: >-
    For a very negative logit tanh is exactly -1 and the score is exactly zero. If that holds for all the chosen
    experts, which is rare, the division gives NaN. The reference implementation's epsilon, which the path without
    groups already had, was added to the grouped path as a precaution.
  retry_when: >-
    The sum of the chosen scores cannot be zero.

- title: bf16 router logits from a GEMM merged with two other projections
  link: https://github.com/sgl-project/sglang/pull/33764
  project: SGLang
  date: 2026-08-05
  outcome: wrong
  operator: moe_grouped_router
  model: Kimi-K3
  dtype: bfloat16
  hypothesis: >-
    The router, the shared experts' gate and up projection and the routed experts' input projection all read the same
    hidden states, so their weights were joined and one GEMM did the work of three.
  figures: >-
    With the first layer's router weights, 5.27% of tokens got a different top 16. On average 0.33% of the routed weight
    went to other experts, and 6.4% at the 99th percentile.
  cause: wrong
  conclusion: >-
    The merged GEMM gave the router its logits in bf16, where other implementations keep fp32, and the rounding changed
    which experts were chosen. Only some token counts took this path, so an evaluation at large batch sizes could miss
    the error.
  retry_when: >-
    The merged GEMM writes the router's logits in fp32.

- title: Casting the router's correction bias to bf16
  link: https://github.com/sgl-project/sglang/pull/37133
  project: SGLang
  date: 2026-08-30
  outcome: wrong
  operator: moe_grouped_router
  hardware: MI355X
  model: GLM-5.2
  dtype: bfloat16
  hypothesis: >-
    For quantised models, and again before AITER's biased grouped top-k kernel, the fp32 e_score_correction_bias was
    cast down to bf16.
  figures: >-
    The 238 distinct biases became 8, and 98.5% of tokens got a different top 8. Keeping fp32 cost 3.06% of output
    throughput without MTP and nothing measurable with it.
  cause: wrong
  conclusion: >-
    The biases lie between 6.817 and 7.063, where bf16 steps by 0.03125, so the cast erased their differences and the
    wrong experts were chosen. The bias now stays in fp32 and the logits are cast up.
  retry_when: >-
    The checkpoint's bias is bf16 to begin with.
