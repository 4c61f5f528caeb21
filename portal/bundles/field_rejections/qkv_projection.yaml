- title: Merging the Q, K and V weights at load time into one GEMM
  link: https://github.com/ggml-org/llama.cpp/pull/16813
  project: llama.cpp
  date: 2025-10-28
  outcome: closed
  operator: qkv_projection
  hardware: RTX 4090
  model: Qwen3
  hypothesis: >-
    Treating the three projection weights as one matrix turns three matrix products into one.
  figures: >-
    About 4% to 5% faster prompt processing and token generation for Qwen3 models on CUDA.
  cause: other
  conclusion: >-
    The gain was real, but other tensors can lie between the Q, K and V weights in the file, which breaks mmap, and
    fusing inside the backend was judged perhaps too much work for the benefit. The draft was not merged; its author
    proposed storing fused weights when the model is converted.
  retry_when: >-
    The checkpoint already stores the three weights together.

- title: Tile configs from an H100 NVL sweep for the batch-invariant matmul
  link: https://github.com/vllm-project/vllm/pull/53446
  project: vLLM
  date: 2026-08-23
  outcome: closed
  operator: qkv_projection
  also: [output_projection, gated_mlp]
  hardware: H100
  model: Qwen3-1.7B
  dtype: bfloat16
  hypothesis: >-
    A table of tile configs, measured on an H100 NVL, was to speed up the Triton persistent matmul that batch-invariant
    mode uses for linear layers.
  figures: >-
    A reviewer measured decode latency about 29% worse on an H100 SXM. The author's own H100 NVL run gave 3,512 tokens/s
    with the table and 5,008 without, though a JIT compilation fell inside one trial with the table.
  cause: slower
  conclusion: >-
    The sweep did not carry over to end-to-end runs, and the table was chosen for GPUs beyond the one it was tuned on.
    Some configs also had to be cut down to fit the 232,448-byte limit of shared memory.
  retry_when: >-
    The configs win in an end-to-end latency run on every GPU that would select them.

- title: Run-time choice of small-M tiles for the Triton matmul through a custom op
  link: https://github.com/vllm-project/vllm/pull/55676
  project: vLLM
  date: 2026-09-07
  outcome: closed
  operator: qkv_projection
  also: [output_projection, gated_mlp]
  hardware: RTX 4090
  model: Granite-4.0-H-350M
  dtype: bfloat16
  hypothesis: >-
    A first draft gave seven linear shapes a separate small-M tile config in the batch-invariant persistent matmul,
    chosen at run time so that decode would get smaller tiles.
  cause: host_bound
  conclusion: >-
    The draft was dropped, although it recovered decode speed: the custom op needed for the dispatch added fixed host
    overhead, and longer prefills still regressed. The pull request went on with one config for all M on four shapes,
    which keeps the Triton call inline under torch.compile.
  retry_when: >-
    The choice by M can be made without a custom op's host cost on each call.
