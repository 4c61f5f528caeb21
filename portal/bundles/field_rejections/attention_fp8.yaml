- title: Accumulating FP8 attention in the tensor cores over the whole context
  link: https://github.com/Dao-AILab/flash-attention/pull/2250
  project: FlashAttention
  date: 2026-02-11
  outcome: wrong
  operator: attention_fp8
  hardware: Hopper
  dtype: fp8
  hypothesis: >-
    The SM90 FP8 forward kernel kept its running output in the tensor-core accumulator for the whole sequence, treating
    it as FP32.
  cause: in_the_model
  conclusion: >-
    Hopper's FP8 tensor cores accumulate with less than FP32 precision, and long-context needle-in-a-haystack accuracy
    dropped sharply in vLLM. The proposed two-level accumulation flushes each tile into a true FP32 accumulator.
  retry_when: >-
    Partial sums are flushed to FP32 every tile or few tiles, and long-context retrieval is evaluated.

- title: Fast path that keeps K and V in FP8 when the query is FP8
  link: https://github.com/vllm-project/vllm/pull/42580
  project: vLLM
  date: 2026-05-13
  outcome: wrong
  operator: attention_fp8
  hardware: Blackwell
  model: Laguna-XS.2-FP8
  dtype: fp8
  hypothesis: >-
    Triton unified attention skipped the dequantisation of K and V tiles when the query was already FP8.
  figures: >-
    The model produced only special tokens until its limit of 2048.
  cause: wrong
  conclusion: >-
    The early return never applied the per-tensor K and V scales, so a checkpoint with a scaled FP8 KV cache gave
    unusable output. This pull request was closed. The merged fix, pull request 42080, folds the Q and K scales into the
    score scale and applies the V scale to the output.
  retry_when: >-
    The fast path applies the scales elsewhere and is tested with scales other than 1.

- title: Dequantising an FP8 cache in registers, fragment by fragment
  link: https://github.com/flashinfer-ai/flashinfer/pull/3485
  project: FlashInfer
  date: 2026-06-01
  outcome: reverted
  operator: attention_fp8
  also: [attention_prefill]
  hardware: RTX PRO 6000
  dtype: fp8
  hypothesis: >-
    The FA2 BatchPrefill kernels read FP8 K and V, converted them to BF16 in registers on every tile and used the BF16
    MMA. Half the bytes should have been at least as fast.
  figures: >-
    The linked issue, 3484, reports FP8 prefill 1.2 to 1.4 times slower than BF16: 2.212 ms against 1.714 ms at 8192
    tokens.
  cause: slower
  conclusion: >-
    The conversion added ALU and shuffle work and did not speed up the matrix products. It was replaced by one
    vectorised conversion of each tile into a BF16 buffer in shared memory, which closes most of the gap.
  retry_when: >-
    The matrix products themselves run in FP8, or the conversion needs no shuffles.

- title: Sliding window in the warp-specialised FP8 Hopper prefill kernel
  link: https://github.com/flashinfer-ai/flashinfer/pull/3682
  project: FlashInfer
  date: 2026-06-20
  outcome: wrong
  operator: attention_fp8
  also: [attention_extended]
  hardware: H200
  dtype: fp8
  hypothesis: >-
    The FA3 FP8 prefill kernel accepted a left window through the batch wrappers, with its own consumer loop separate
    from the BF16 one.
  figures: >-
    In the linked issue, 3578, a length of 256 finished with window_left=511, and lengths from 257 hung.
  cause: wrong
  conclusion: >-
    The FP8 consumer lacked the drain loop of the BF16 version. It never released some pipeline stages that the producer
    had filled, so the producer waited for ever.
  retry_when: >-
    Producer and consumer cover the same KV tiles, and tests with a timeout span several tiles.

- title: FP8 matrix products for sparse MLA prefill with a top-k of 256
  link: https://github.com/flashinfer-ai/flashinfer/pull/3896
  project: FlashInfer
  date: 2026-07-09
  outcome: closed
  operator: attention_fp8
  hardware: GB10
  model: DeepSeek-V4-Flash-DSpark
  dtype: fp8
  hypothesis: >-
    The SM120 sparse MLA prefill kernel lacked a case for a top-k of 256. It was added in the FP8 compute mode that a
    top-k of 512 uses, and not in the BF16 mode used at 128.
  figures: >-
    With 32 heads and the same packed cache, BF16 took 19.1% less time than FP8 at 128 tokens, 16.4% less at 256 and
    1.8% less at 512.
  cause: slower
  conclusion: >-
    Its author measured both modes, found BF16 as fast or faster, and closed it in favour of pull request 3834. That
    thread explains that a loop over 256 keys is too short to repay quantising Q to FP8 first.
  retry_when: >-
    Each query attends to enough keys to repay quantising it, as measured against the BF16 mode.
