- title: Split-KV in the CUTLASS MLA decode kernel
  link: https://github.com/sgl-project/sglang/pull/6101
  project: SGLang
  date: 2025-05-07
  outcome: reverted
  operator: mla_decode
  hardware: Blackwell
  hypothesis: >-
    The CUTLASS MLA kernel was used with its split-KV mode on.
  cause: wrong
  conclusion: >-
    A bug in the kernel could give wrong outputs with split-KV, so the mode was disabled. The unit test had missed it
    because its random inputs were too small, and with larger values it fails.
  retry_when: >-
    The CUTLASS bug is fixed and the test passes with large input values.

- title: Capping CUTLASS MLA at two KV splits to avoid a hang
  link: https://github.com/vllm-project/vllm/pull/25509
  project: vLLM
  date: 2025-09-23
  outcome: reverted
  operator: mla_decode
  hardware: B200
  hypothesis: >-
    cutlass_mla hung with many KV splits at larger batch sizes. A cap of two splits was meant to avoid the hang and keep
    some parallelism.
  cause: wrong
  conclusion: >-
    Two splits still hung. Batches larger than one were limited to a single split, which bypasses the SM100 reduction
    kernel. A later pull request, 26846, reports the hang fixed and tunes the split count again.
  retry_when: >-
    The hang itself is fixed, since a lower split count only hides it.

- title: FlashInfer's trtllm-gen MLA decode at 32 tokens per block
  link: https://github.com/NVIDIA/TensorRT-LLM/pull/16167
  project: TensorRT-LLM
  date: 2026-07-09
  outcome: reverted
  operator: mla_decode
  hardware: Blackwell
  model: DeepSeek R1
  dtype: fp8
  hypothesis: >-
    A dispatch guard was removed, so that MLA decode with head sizes 576 and 512 and 32 tokens per block went to the
    FlashInfer trtllm-gen path.
  figures: >-
    Output token throughput fell from 5642 to 5184, and was 5624 with the guard back. The thread describes the
    regression as about 6.7%.
  cause: slower
  conclusion: >-
    That shape reached a slower kernel with an FP8 KV cache, and the guard was put back. A later refactor lost the same
    guard again, and pull request 18054 restored it.
  retry_when: >-
    The kernel is measured to beat the fallback at this block size.
