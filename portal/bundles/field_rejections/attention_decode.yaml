- title: FlashAttention for paged decode, with 32-bit cache indices
  link: https://github.com/vllm-project/vllm/pull/4907
  project: vLLM
  date: 2024-05-19
  outcome: reverted
  operator: attention_decode
  model: Llama 68M
  hypothesis: >-
    Decoding was moved to the flash-attn kernel that reads a paged KV cache.
  cause: wrong
  conclusion: >-
    The change was reverted after errors with small models. The kernel computed paged cache indices in int, which
    overflowed when the number of blocks was large. This pull request restored it once vllm-flash-attn 2.5.8.post2 had
    fixed the overflow.
  retry_when: >-
    Cache indices are int64 and the kernel is tested with a very large number of blocks.

- title: Casting every K/V offset to 64 bits in the vector FlashAttention kernel
  link: https://github.com/ggml-org/llama.cpp/pull/14840
  project: llama.cpp
  date: 2025-07-23
  outcome: closed
  operator: attention_decode
  also: [attention]
  hardware: Pascal
  hypothesis: >-
    32-bit K/V offsets overflowed at several million tokens across all sequences. The simplest repair was to compute the
    offsets in 64 bits in every kernel.
  cause: slower
  conclusion: >-
    The plain cast slowed the vector kernel on Pascal, so that kernel adds a 32-bit step after each iteration instead,
    which is also faster on Pascal and AMD. The other kernels took the cast with no visible cost.
  retry_when: >-
    A benchmark on the target GPU shows that 64-bit offset arithmetic in the loop is free.

- title: cuDNN SDPA for decoding
  link: https://github.com/ml-explore/mlx/pull/2743
  project: MLX
  date: 2025-11-07
  outcome: closed
  operator: attention_decode
  hardware: A100
  model: Llama-3.1-8B
  hypothesis: >-
    A cuDNN implementation of scaled dot-product attention was added to the CUDA backend, at first for every call and
    behind a switch.
  figures: >-
    For a long prompt, cuDNN prefill was 30% faster on A100.
  cause: host_bound
  conclusion: >-
    The cuDNN graph has a high overhead and was rebuilt whenever the sequence grew. The merged version therefore used
    cuDNN for prefill only and kept the custom sdpa_vector kernel for decode. Pull request 3113 later brought cuDNN to
    decode at long lengths, by building the graph for a fixed-size cache and masking the padding.
  retry_when: >-
    The cuDNN graph can be reused while the KV length changes.

- title: FP16 products in the Q·K dot product of the vector kernel
  link: https://github.com/ggml-org/llama.cpp/pull/17558
  project: llama.cpp
  date: 2025-11-27
  outcome: reverted
  operator: attention_decode
  hardware: RTX 4090
  model: GLM 4 32B
  dtype: float16
  hypothesis: >-
    The vector FlashAttention kernel multiplied Q and K in FP16 and only accumulated in FP32.
  figures: >-
    With FP32 arithmetic, Llama 8B Q4_0 generation at depth 65,536 went from 58.24 to 58.79 tokens/s on RTX 4090 and
    from 73.03 to 72.93 on RTX 5090.
  cause: in_the_model
  conclusion: >-
    The FP16 products overflowed for models such as GLM 4 32B, in spite of the FP32 sum. GPUs without a mixed-precision
    dot instruction were moved to FP32, at practically no cost in speed.
  retry_when: >-
    The GPU has an FP16 dot product that accumulates in FP32, such as v_dot_f32_f16.

- title: Sizing split-KV from the valid length instead of the cache buffer
  link: https://github.com/microsoft/onnxruntime/issues/29686
  project: ONNX Runtime
  date: 2026-07-13
  outcome: closed
  operator: attention_decode
  hardware: RTX PRO 6000
  dtype: float16
  hypothesis: >-
    Flash split-KV chose num_splits from the length of the KV buffer, which over-partitions a mostly empty cache. Using
    the valid KV length was expected to save attention work.
  figures: >-
    With 2048 past tokens, the split-KV kernel took 34.1 µs with a buffer of 8192 and 13.4 µs with one of 2560.
  cause: other
  conclusion: >-
    The slowdown is real, but the change was put off after a design review. Splits that lie wholly in the padding
    already exit early, so the cost lies in extra thread blocks, the combine step and occupancy. The follow-up, issue
    29714, adds that reading the length on the host needs a D2H sync, which breaks CUDA graph capture.
  retry_when: >-
    The split count can follow the valid length without a sync to the host.

- title: XQA decode kernel at head size 256 on Ada
  link: https://github.com/NVIDIA/TensorRT-LLM/pull/18244
  project: TensorRT-LLM
  date: 2026-08-26
  outcome: wrong
  operator: attention_decode
  hardware: L20
  model: Qwen3.5-2B
  hypothesis: >-
    The runtime picks XQA instead of MMHA for decode once the batch is large enough for the GPU's SM count. That
    included head size 256 on SM89.
  cause: wrong
  conclusion: >-
    Output silently degraded above a concurrency that differed between GPUs, which looked like a scheduler bug. The
    kernel advanced its V page indices once for each outer iteration, which is right only with one V tile in it, and the
    assertion for that was compiled out of release builds. Forcing XQA reproduces it at bs=1.
  retry_when: >-
    Page indices advance for every V tile, and each kernel choice is tested with the dispatch forced.
