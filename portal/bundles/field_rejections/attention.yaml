- title: FP16 output accumulators in FlashAttention
  link: https://github.com/ggml-org/llama.cpp/pull/17746
  project: llama.cpp
  date: 2025-12-03
  outcome: wrong
  operator: attention
  dtype: float16
  hypothesis: >-
    The CUDA FlashAttention kernels accumulate the weighted values (VKQ) in FP16, because FP32 raises register pressure
    and BF16 lacks hardware support on some GPUs.
  figures: >-
    The offset first proposed, ln 8, moved Llama 3 8B q4_0 perplexity on Wikitext 2 from 6.717177 to 6.717161, and
    raises the flush-to-zero limit from 2^-14 to 2^-11.
  cause: in_the_model
  conclusion: >-
    One model overflowed the FP16 accumulators. The fix adds an offset to the softmax maximum, which shifts the
    representable range upwards but flushes more small values to zero. A reviewer doubted that perplexity alone would
    reveal side effects. The merged shift was only a factor of 2, and pull request 18614 raised it to 8 a month later,
    after Granite overflowed too.
  retry_when: >-
    The accumulator is FP32, or its range is shifted and checked on models with large activations.

- title: Padding GQA ratios to a power of two in the MMA kernel on Volta
  link: https://github.com/ggml-org/llama.cpp/pull/19092
  project: llama.cpp
  date: 2026-01-25
  outcome: closed
  operator: attention
  hardware: Volta
  hypothesis: >-
    The GQA optimisation of the MMA FlashAttention kernel was extended to head ratios that are not powers of two by
    padding the Q columns. The wasted compute should cost little at small, I/O-bound batch sizes.
  cause: guard
  conclusion: >-
    On Volta the padded path was slower than the old one, so it was left out there. It was merged for Ampere and newer,
    where it helps GLM 4.7 Flash and Granite 3.0. It then paired the wrong Q and K/V heads when there was more than one
    K/V head, which pull request 19115 fixed.
  retry_when: >-
    The GPU is Ampere or newer, or the padded path is measured to win on it. Tests cover several K/V heads.

- title: Cascade attention on by default for shared prefixes
  link: https://github.com/vllm-project/vllm/pull/36318
  project: vLLM
  date: 2026-03-07
  outcome: reverted
  operator: attention
  hypothesis: >-
    Cascade attention was enabled by default, with a heuristic that decided for each batch whether to use it.
  cause: other
  conclusion: >-
    It was made opt-in to avoid possible numerical problems. The description gives no failing evaluation, and a reviewer
    asked whether there was one. The heuristic still applies when it is turned on.
  retry_when: >-
    An accuracy evaluation on the target model shows no difference with cascade attention on.
