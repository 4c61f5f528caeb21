- title: One chunked GDN kernel for a batch that mixes prefill and decode
  link: https://github.com/vllm-project/vllm/pull/44700
  project: vLLM
  date: 2026-06-06
  outcome: reverted
  operator: gated_delta_prefill
  also: [gated_delta_decode]
  model: Qwen3.5
  hypothesis: >-
    All non-speculative tokens of a mixed batch went through chunk_gated_delta_rule in a single call.
  figures: >-
    With 953 decodes and 7239 prefill tokens, the single call took 4361.6 µs, against 2256.5 µs when split.
  cause: slower
  conclusion: >-
    Each decode became a chunk padded to 64 tokens, so most of the work was wasted. Decodes now go to the recurrent
    kernel and only the prefills to the chunked one.
  retry_when: >-
    The batch holds very few decodes, or the chunked kernel handles one-token sequences without padding.

- title: Reworked chunk pipelining in the Blackwell GDN prefill kernel
  link: https://github.com/flashinfer-ai/flashinfer/issues/3887
  project: FlashInfer
  date: 2026-07-08
  outcome: reverted
  operator: gated_delta_prefill
  hardware: B200
  model: Qwen3.5-35B-A3B
  dtype: float16
  hypothesis: >-
    Pull request 3742 changed the synchronisation and state hand-over between chunks for more overlap, and announced a
    gain of 20 to 25%.
  figures: >-
    Latency rose from 0.096 to 0.124 ms at 2048 tokens, from 0.323 to 0.422 ms at 8192, and from 1.235 to 1.619 ms at
    32,768.
  cause: slower
  conclusion: >-
    Timed with CUPTI under CUDA graphs at the model's TP=1 shape, the change was a regression of roughly 24 to 30%. It
    shipped in 0.6.14 and was reverted in pull request 3889.
  retry_when: >-
    The gain is reproduced against the parent commit at the shapes of served models.

- title: Reading a chunk's total decay at each thread's last fragment coordinate
  link: https://github.com/flashinfer-ai/flashinfer/pull/4311
  project: FlashInfer
  date: 2026-08-01
  outcome: wrong
  operator: gated_delta_prefill
  hardware: SM100
  dtype: float16
  hypothesis: >-
    A change to the SM100 kernel found the chunk's cumulative decay through the last coordinate of each thread's
    accumulator fragment, instead of a fixed index.
  figures: >-
    In the regression test the state's largest error rose from 2.28e-4 to 1.01e-2, and 6361 of its 49,152 values were
    mismatches, against none before.
  cause: wrong
  conclusion: >-
    That coordinate is 57, 59, 61 or 63 according to the thread, so three threads in four updated the state with the
    wrong decay. The lookup at the block's last position was restored, and the errors returned to their earlier level.
  retry_when: >-
    The decay is read at the block's last position, and the state is tested across full and partial chunks.

- title: Preferring an exported GDN prefill kernel whenever its shape matches
  link: https://github.com/flashinfer-ai/flashinfer/pull/5225
  project: FlashInfer
  date: 2026-09-14
  outcome: reverted
  operator: gated_delta_prefill
  hardware: B200
  dtype: bfloat16
  hypothesis: >-
    The automatic backend chose a specialised exported kernel (cake_gdn) whenever a compiled variant matched the call.
  figures: >-
    Going back to the CuTe kernel cut the default latency from 0.117 ms to 0.076 ms. The thread's example of an affected
    call is batch 4 with a sequence length of 2048.
  cause: slower
  conclusion: >-
    A matching specialisation was not always faster. The default returned to the CuTe kernel, and the exported kernels
    must now be asked for by name.
  retry_when: >-
    Dispatch rests on measured timings for each shape.
