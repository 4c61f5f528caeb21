- title: CLC work-stealing scheduler for every attention shape
  link: https://github.com/Dao-AILab/flash-attention/pull/2455
  project: FlashAttention
  date: 2026-04-13
  outcome: reverted
  operator: attention_prefill
  also: [attention]
  hypothesis: >-
    The CLC (cluster launch control) tile scheduler was compared with static scheduling over thousands of dense, varlen
    and block-sparse cases.
  figures: >-
    Counting significant differences only, CLC won 324 and lost 369 of 750 dense cases, won 3674 and lost 1679 of 7200
    varlen cases, and won 427 and lost 451 of 1872 block-sparse cases.
  cause: guard
  conclusion: >-
    CLC is not a general win. A heuristic now falls back to static scheduling for varlen MHA, where query and KV heads
    are equal in number, and for dense non-causal attention.
  retry_when: >-
    The workload is causal or windowed dense attention, or varlen with GQA, where CLC remains available.

- title: 2-CTA forward kernel compiled with CUDA 12
  link: https://github.com/Dao-AILab/flash-attention/pull/2461
  project: FlashAttention
  date: 2026-04-15
  outcome: reverted
  operator: attention_prefill
  hardware: B200
  hypothesis: >-
    The forward kernel used its 2-CTA mode for non-causal attention whatever the CUDA version.
  figures: >-
    At head size 128 with CUDA 12.9 it ran about 18% slower, at 1280 against 1542 TFLOPS.
  cause: slower
  conclusion: >-
    A code generation problem in CUDA 12.9 caused the slowdown, and the non-causal 2-CTA mode was switched off for all
    of CUDA 12.x. CUDA 13 is not affected.
  retry_when: >-
    The kernel is compiled with CUDA 13 or later.

- title: Dynamic cuDNN SDPA instead of FA3 for vision attention on Hopper
  link: https://github.com/sgl-project/sglang/pull/30089
  project: SGLang
  date: 2026-07-04
  outcome: closed
  operator: attention_prefill
  hardware: H100
  model: InternVL2.5-8B
  hypothesis: >-
    A dynamic backend would choose cuDNN SDPA over FA3 for the attention of vision encoders, after an early benchmark
    seemed to show a gain.
  figures: >-
    The early benchmark showed 0.0987 ms against 0.1164 ms for FA3, at batch 4 and length 1024.
  cause: small_speedup
  conclusion: >-
    Much of the apparent gain came from a repeated host sync for max_seqlen in the baseline, which main had since
    removed. On current main, InternVL also passes cu_seqlens, which sends it back to FA3. A wider H100 sweep and an
    end-to-end run showed no stable benefit, and the outputs were not bitwise equal.
  retry_when: >-
    A current real model shows a reproducible gain over the current FA3 path.
