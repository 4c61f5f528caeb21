- title: Fast-maths division in the sampler's binary search
  link: https://github.com/flashinfer-ai/flashinfer/pull/774
  project: FlashInfer
  date: 2025-02-01
  outcome: wrong
  operator: sampling
  dtype: float32
  hypothesis: >-
    The sampling kernels bisected on a float threshold, and the compiler used the approximate division instruction
    div.approx.ftz.f32.
  cause: wrong
  conclusion: >-
    The approximate division could break the loop's invariant, so the search never ended and the kernel hung. The bounds
    were changed to double, which later proved slow on B300.
  retry_when: >-
    The midpoint is computed with IEEE arithmetic that does not flush subnormals to zero.

- title: FP32 noise in the Gumbel sampling kernel
  link: https://github.com/vllm-project/vllm/pull/37798
  project: vLLM
  date: 2026-03-22
  outcome: reverted
  operator: sampling
  dtype: float32
  hypothesis: >-
    The Gumbel noise was generated in FP32 instead of FP64, to make sampling faster at large batch sizes.
  figures: >-
    Random sampling at batch 1024 took 919 µs in FP32 and 1665 µs in FP64. Up to batch 32, and for greedy sampling, they
    were about equal.
  cause: wrong
  conclusion: >-
    FP64 was restored for numerical stability, at a cost of up to 1.8 times. FP32 became the default again in pull
    request 41775, and pull request 45996 then had to improve its accuracy with log1p.
  retry_when: >-
    The FP32 transform keeps enough resolution in the tail that decides the argmax.

- title: Double-precision pivots in the rejection sampling search
  link: https://github.com/flashinfer-ai/flashinfer/pull/2945
  project: FlashInfer
  date: 2026-04-01
  outcome: reverted
  operator: sampling
  hardware: B300
  hypothesis: >-
    The top-k and top-p sampling kernels kept their search bounds in double. The convention came from an earlier fix for
    a hang under fast maths.
  figures: >-
    top_k_sampling_from_probs was about 7 times slower on B300 than on B200. Their FP64 to FP32 throughput ratios are
    1:64 and 1:2.
  cause: guard
  conclusion: >-
    Comparing each probability with a double pivot turned the inner loop into FP64 work, which is very slow on B300. The
    kernels went to float, with PTX arithmetic that does not flush subnormals.
  retry_when: >-
    The kernel runs only on GPUs with fast FP64.

- title: Fusing temperature scaling and softmax in one Triton kernel
  link: https://github.com/sgl-project/sglang/pull/22166
  project: SGLang
  date: 2026-04-05
  outcome: reverted
  operator: sampling
  dtype: bfloat16
  hypothesis: >-
    Dividing the logits by the temperature and taking the softmax are two kernels with six passes over the vocabulary. A
    fused Triton kernel needs fewer launches and passes.
  cause: other
  conclusion: >-
    The kernel was merged as pull request 20501 and reverted after its tests failed on numerical tolerance. It computes
    in FP32, while the old path works in the logits' dtype. This attempt to land it again, with looser tolerances and
    fewer low-temperature comparisons, was also closed.
  retry_when: >-
    The reference precision is agreed beforehand, and low temperatures pass against it.

- title: FlashInfer's top-k and top-p sampler by default, before it handled NaNs
  link: https://github.com/vllm-project/vllm/pull/40376
  project: vLLM
  date: 2026-04-20
  outcome: reverted
  operator: sampling
  hypothesis: >-
    FlashInfer's sampling kernels were the default for top-k and top-p, because they are faster than the alternatives.
  cause: wrong
  conclusion: >-
    They were made opt-in in October 2025, in pull request 26859, after reports of illegal memory accesses and of
    outputs that did not vary at high temperature. This later thread traces the illegal accesses to NaNs in the kernel's
    input, and makes the sampler the default again after FlashInfer fixed that.
  retry_when: >-
    The kernel is tested on inputs that contain NaNs, as the fixed FlashInfer version was.

- title: 24-bit uniforms from a Murmur3 hash for Gumbel sampling
  link: https://github.com/vllm-project/vllm/pull/51367
  project: vLLM
  date: 2026-08-07
  outcome: closed
  operator: sampling
  dtype: float32
  hypothesis: >-
    The Gumbel sampler was moved to a Murmur3 random number generator, and its first version truncated each draw to 24
    bits for an FP32 uniform.
  figures: >-
    With 129,280 tokens and 100,000 draws, the tail mass had z-scores of -5.89 and -5.16 at logit gaps of 18 and 20.
    With 32 bits they were -1.18 and -1.09.
  cause: wrong
  conclusion: >-
    The truncation made unlikely tokens measurably too rare. It was replaced by all 32 bits before the change was
    merged, after which no bias was detected.
  retry_when: >-
    A Monte Carlo test of the tail mass at a real vocabulary size shows no bias.

- title: Fused temperature softmax with the scaling contracted into an FMA
  link: https://github.com/flashinfer-ai/flashinfer/pull/5088
  project: FlashInfer
  date: 2026-09-10
  outcome: wrong
  operator: sampling
  hardware: GB300
  hypothesis: >-
    The softmax kernel applies the temperature in each of its passes, and the compiler was free to fuse that
    multiplication with the following subtraction.
  figures: >-
    At temperature 0.001, a probability came out as 1.0013437 instead of 1.
  cause: wrong
  conclusion: >-
    The passes rounded the scaled logit differently, so the result was not normalised at low temperatures. In
    speculative decoding this could reject a valid token and leave an empty distribution.
  retry_when: >-
    Every pass rounds the scaled logit in the same way, for example with __fmul_rn.
