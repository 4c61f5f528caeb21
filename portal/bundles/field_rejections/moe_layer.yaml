- title: AutoGPTQ's Triton dequantisation inside the fused MoE kernel
  link: https://github.com/casper-hansen/AutoAWQ/issues/323
  project: AutoAWQ
  date: 2024-01-26
  outcome: closed
  operator: moe_layer
  also: [w4a16_gemm]
  hypothesis: >-
    Dequantising the experts' weights inside the Triton fused MoE kernel should give quantised MoE models the benefit of
    the fusion with no separate pass.
  figures: >-
    End-to-end latency was more than 30% worse than vLLM's earlier implementation at every batch size tested.
  cause: slower
  conclusion: >-
    A contributor's trial, built on AutoGPTQ's Triton kernel, was much slower than the code it was to replace. The
    maintainer replied that this base kernel is slow in itself.
  retry_when: >-
    The fusion starts from a dequantising GEMM that is fast by itself.

- title: TensorRT's MoE kernels for small batches beside the Triton kernel
  link: https://github.com/vllm-project/vllm/pull/2979
  project: vLLM
  date: 2024-02-22
  outcome: closed
  operator: moe_layer
  hardware: H100
  model: Mixtral
  hypothesis: >-
    Pull request 2913 used TensorRT's MoE kernels for small batches, where the Triton fused MoE kernel had been weak,
    and Triton for large ones.
  figures: >-
    At TP=2 and 1 query/s, inter-token latency was 11.6 ms with well-tuned Triton, 16.9 ms with the two kernels
    combined, 18.1 ms with the TensorRT kernels alone and 23.3 ms with untuned Triton. At 6 queries/s it was 32.9, 43.4,
    90.8 and 60.8 ms.
  cause: slower
  conclusion: >-
    A wider search of Triton's parameters beat the TensorRT kernels at small batches too. The second kernel and its
    complexity were dropped for JSON files of tuned configs.
  retry_when: >-
    The new kernel beats a well-tuned Triton baseline, not the default config.

- title: PyTorch Labs' fused MoE kernels as a replacement
  link: https://github.com/vllm-project/vllm/pull/3905
  project: vLLM
  date: 2024-04-08
  outcome: closed
  operator: moe_layer
  also: [moe_grouped_gemm]
  model: deepseek-moe-16b-chat
  hypothesis: >-
    The Triton MoE kernels from a PyTorch blog post on accelerating MoE models were dropped into the engine.
  cause: wrong
  conclusion: >-
    They were easy to integrate, but on some shapes their results were slightly off, enough to fail the kernel tests,
    and the DeepSeek MoE model produced garbage with them.
  retry_when: >-
    The kernels pass the MoE tests on all shapes and give sensible text from a real model.

- title: int64 for every stride in the Triton fused MoE kernel
  link: https://github.com/vllm-project/vllm/pull/34507
  project: vLLM
  date: 2026-02-13
  outcome: reverted
  operator: moe_layer
  also: [moe_grouped_gemm]
  hardware: GB10
  hypothesis: >-
    Declaring all stride arguments of the fused MoE kernel as tl.int64 was to stop an int32 overflow that crashed large
    batches.
  figures: >-
    About 60x slower on small GPUs such as the GB10.
  cause: slower
  conclusion: >-
    The wider arithmetic raised register pressure so much that the change was reverted. Casting only the token offsets
    to int64 prevents the overflow with little effect on registers.
  retry_when: >-
    Only the products that can overflow are widened, and register use is checked on a small GPU.

- title: One matmul for the experts' gate and up projections on Metal
  link: https://github.com/sgl-project/sglang/pull/26188
  project: SGLang
  date: 2026-05-23
  outcome: closed
  operator: moe_layer
  also: [moe_grouped_gemm]
  hardware: Apple Silicon
  hypothesis: >-
    In the MLX backend each Metal dispatch is costly, so pull request 24712 joined the gate and up projections of the
    experts along the output dimension.
  figures: >-
    It regressed at batch sizes of 4 and above.
  cause: guard
  conclusion: >-
    Doubling the kernel's output width hurt its tiling and occupancy, and that pull request was closed. This one, which
    was merged, keeps the two projections apart and saves a dispatch by putting SiLU and multiply into the gate matmul's
    epilogue.
  retry_when: >-
    The kernel's tiles are retuned for the doubled width, or only the smallest batches are served.

- title: A cached concatenation of quantised experts' gate and up weights
  link: https://github.com/ml-explore/mlx-lm/pull/1319
  project: MLX LM
  date: 2026-05-28
  outcome: closed
  operator: moe_layer
  also: [moe_grouped_gemm]
  hardware: M1 Max
  model: OLMoE-1B-7B-0125-4bit
  dtype: int4
  hypothesis: >-
    Joining the packed gate and up weights, scales and biases lets SwitchGLU do one gathered matmul instead of two.
  figures: >-
    The joined copies for 16 layers added 2.416 GB of resident memory.
  cause: slower
  conclusion: >-
    With real 4-bit weights the fused path kept a second copy of the experts, and microbenchmarks of the layer were
    slower for long prefills. Fusion was switched off for quantised experts, and the pull request was not merged.
  retry_when: >-
    The joined weights replace the originals, and the wider matmul holds up in prefill.

- title: FlashInfer's CUTLASS MoE as the unquantised default on Hopper
  link: https://github.com/vllm-project/vllm/pull/44220
  project: vLLM
  date: 2026-06-01
  outcome: reverted
  operator: moe_layer
  hardware: H200
  model: Qwen3-30B-A3B
  hypothesis: >-
    The engine preferred FlashInfer's CUTLASS fused MoE to its own Triton kernel for unquantised experts.
  figures: >-
    At TP=2, 48.35 requests/s against 50.19 with Triton.
  cause: slower
  conclusion: >-
    The CUTLASS backend was slower in throughput runs on SM90, so Triton became the default there.
  retry_when: >-
    A newer FlashInfer release beats Triton end to end on Hopper.

- title: Explicit vector loads and stores in finalizeMoeRoutingKernel
  link: https://github.com/flashinfer-ai/flashinfer/pull/3761
  project: FlashInfer
  date: 2026-06-29
  outcome: closed
  operator: moe_layer
  hardware: Hopper
  dtype: bfloat16
  hypothesis: >-
    The SASS of the CUTLASS MoE's memory-bound helper kernels showed four scalar loads where one 128-bit load was
    expected, so their global accesses were vectorised by hand.
  cause: small_speedup
  conclusion: >-
    The change was kept for the row expansion and activation kernels but dropped for the finalize kernel, where it used
    more registers and gained nothing.
  retry_when: >-
    The finalize kernel can be vectorised without using more registers.

- title: PDL in the trtllm-gen MoE at any token count
  link: https://github.com/sgl-project/sglang/pull/34789
  project: SGLang
  date: 2026-08-13
  outcome: reverted
  operator: moe_layer
  hardware: SM103
  model: Kimi-K3
  dtype: fp4
  hypothesis: >-
    The MXFP4 calls into the trtllm-gen MoE left programmatic dependent launch (PDL) at FlashInfer's default, which is
    on for all batch sizes.
  figures: >-
    A TP=8 engine on SM103 hung in prefill chunks of 16384 tokens. The finalize kernel had every one of its 5,296 warps
    in the dependency wait, while 26 of the producer GEMM's 82,236 CTAs were resident.
  cause: wrong
  conclusion: >-
    When another stream overlaps the launch, the grid-dependency wait may never be released, and the stalled rank hangs
    the whole TP group. Every call now goes through one guard that turns PDL off above a token limit, 8192 at the time.
  retry_when: >-
    The wait is shown to be released at large prefill sizes while other streams are running.

- title: PDL in the trtllm-gen fused MoE pipeline on Rubin
  link: https://github.com/flashinfer-ai/flashinfer/pull/4806
  project: FlashInfer
  date: 2026-08-28
  outcome: reverted
  operator: moe_layer
  also: [moe_router]
  hardware: SM107
  hypothesis: >-
    Programmatic dependent launch (PDL) was on for every GPU from SM90 up, and so also for the routing and MoE kernels
    on SM107.
  figures: >-
    Stress runs crashed 4 times in about 21 with PDL, and never without it.
  cause: wrong
  conclusion: >-
    Launch failures at the routing kernel, and occasional hangs, occurred in several routing modes and dtypes. PDL is
    now forced off for this path on SM107, even when the caller asks for it; the CUTLASS MoE path ran cleanly and keeps
    it.
  retry_when: >-
    The chain of launch dependencies has been audited for the new GPU's timing.
