- title: Fused all-reduce and RMSNorm under pipeline parallelism
  link: https://github.com/vllm-project/vllm/pull/43616
  project: vLLM
  date: 2026-05-25
  outcome: reverted
  operator: all_reduce
  also: [add_rms_norm]
  hardware: GB200
  model: Llama-3.1-70B-Instruct
  hypothesis: >-
    FlashInfer's all-reduce fusion had been allowed with more than one pipeline stage, after a library fix that was
    thought to cover the case.
  cause: wrong
  conclusion: >-
    Start-up hung at PP=2 and TP=2, and the fusion was switched off again for PP above 1. The thread blames ranks that
    chose different launch configs and then spun on each other's flags. The same hang, reported as FlashInfer issue
    3408, was later accepted as fixed by pull request 45917, which names another cause. The workspace's rendezvous ran
    over all ranks instead of the TP group.
  retry_when: >-
    The workspace is created over the TP group, and start-up is tested with more than one pipeline stage.

- title: One-stage all-reduce with no barrier at its end
  link: https://github.com/ROCm/aiter/pull/3514
  project: AITER
  date: 2026-06-03
  outcome: wrong
  operator: all_reduce
  hardware: MI308X
  model: Qwen3.5-397B-FP8
  hypothesis: >-
    cross_device_reduce_1stage read its peers' inputs over IPC and returned without the closing end_sync that the other
    all-reduce kernels have.
  cause: wrong
  conclusion: >-
    A fast rank could leave and, in a CUDA graph, reuse its input's memory while a slow rank was still reading it.
    Sampling then crashed on NaN, and greedy decoding silently gave garbage. The barrier was added.
  retry_when: >-
    Something else keeps each input unchanged until all peers have read it.

- title: Early PDL completion in the one-shot fused all-reduce
  link: https://github.com/vllm-project/vllm/pull/45448
  project: vLLM
  date: 2026-06-12
  outcome: wrong
  operator: all_reduce
  also: [add_rms_norm]
  model: Kimi-K2.6
  hypothesis: >-
    For small token counts the fused all-reduce and RMSNorm signalled programmatic dependent launch (PDL) completion
    early, so that the next kernel could start sooner.
  cause: wrong
  conclusion: >-
    FlashInfer's one-shot Lamport kernel gave the signal before its output was written, and the next kernel read an
    uninitialised buffer and produced NaN at bs=1 and in speculative decoding. One-shot now completes at its end, while
    two-shot keeps the early signal.
  retry_when: >-
    The one-shot kernel's output is certain to be written before the next kernel reads it.

- title: Accumulating in bf16 in the one-shot and two-shot all-reduce
  link: https://github.com/NVIDIA/TensorRT-LLM/pull/16753
  project: TensorRT-LLM
  date: 2026-07-22
  outcome: wrong
  operator: all_reduce
  hardware: B200
  model: GPT-OSS 120B
  dtype: bfloat16
  hypothesis: >-
    The custom all-reduce fusion kernels summed in the tensor's own 16-bit type by default, and the autotuner chose
    between them and NCCL on speed alone.
  figures: >-
    GPQA swung by about 5 points with the tactic chosen. Residual values reach about 75,000, where one bf16 step is 512.
    Accumulating in fp32 made no difference to the all-reduce benchmark.
  cause: in_the_model
  conclusion: >-
    Outliers in the residual stream made 16-bit sums too coarse, and accuracy came to depend on the machine's state
    during tuning. fp32 accumulation is now the default.
  retry_when: >-
    The model has no large outliers in its residual stream, and 16-bit sums are measurably faster.
