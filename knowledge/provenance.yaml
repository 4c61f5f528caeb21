kernel-problem:
  - title: The survey of qwen3-8b-h100's first head in Headroom's former decoder, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the account of a decode step, the card's limits, the shares and the gain of torch.compile
  - title: Qwen3 in bfloat16 with random weights at batch 8, torch 2.11 and Triton 3.6, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the two attention kernels, and the time to read the weights
  - title: The Triton examples on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: a warm call that beats its memory floor
  - title: transformers 5.17, the asynchronous inputs and outputs of continuous batching
    how: read
    used_for: how host and device overlap

profiling:
  - title: vLLM, docs/contributing/profiling.md at 07b1349
    url: https://github.com/vllm-project/vllm/blob/07b13497a9b52274d334090a9a8e04d5ec9ca7e9/docs/contributing/profiling.md
    how: read
    used_for: the options of nsys for a server, and what happens when its duration ends
  - title: Headroom's docs/reference/profiles.md
    how: read
    used_for: the formats and ranges that it reads
  - title: NVIDIA, Nsight Python, the reference for its Nsight Compute collector
    url: https://docs.nvidia.com/nsight-python/collection/ncu.html
    how: read
    used_for: cache control, clock control and replay
  - title: Qwen3-8B's config.json
    how: read
    used_for: the bytes of weights and cache, and the count of norms
  - title: Qwen3 in bfloat16 with random weights at batch 8, torch 2.11 and Triton 3.6, NVIDIA H100 80GB HBM3
    how: measured
    used_for: a profile's share against removal

ceiling:
  - title: Headroom's microbenchmark and serving rungs
    how: read
    used_for: the method by which f, s and the gain are found
  - title: The Triton examples on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: predicted against served gains

signature:
  - title: The survey of qwen3-8b-h100's first head in Headroom's former decoder, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the shares of three cuts
  - title: Headroom's engine and its seating of kernels
    how: read
    used_for: the copies made for layouts and for overwritten inputs

writing:
  - title: Triton 3.9, runtime/autotuner.py
    how: read
    used_for: what tuning does to a kernel's arguments
  - title: Triton 3.9, backends/compiler.py
    how: read
    used_for: specialisation on multiples of 16
  - title: The example add_rms_norm/triton compiled for sm_90 by Triton 3.9, with no GPU
    how: measured
    used_for: the width of its loads
  - title: The Triton examples on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: a call against a launch
  - title: Qwen3 in bfloat16 with random weights at batch 8, torch 2.11 and Triton 3.6, NVIDIA H100 80GB HBM3
    how: measured
    used_for: narrow rows against the memory floor
  - title: Headroom's NVRTC and PTX examples of silu_mul
    how: read
    used_for: how each is compiled and launched

fusion:
  - title: NVIDIA, Hopper Tuning Guide, its figures for occupancy as quoted in public repositories
    how: read
    used_for: the limits of a multiprocessor
  - title: The example add_rms_norm/triton compiled for sm_90 by Triton 3.9 and its ptxas, with no GPU
    how: measured
    used_for: registers and spills, from which the blocks that fit are calculated
  - title: The Triton examples on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: fused against separate kernels
  - title: The survey of qwen3-8b-h100's first head in Headroom's former decoder, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the launch time, the bandwidth and the shares
  - title: The reviews of the sample history, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the displaced activation, and the norm inside a product

verification:
  - title: Headroom's rungs from manifest to controls
    how: read
    used_for: what each checks and reports
  - title: Headroom's model-written corpus under KernelBench's default rule, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the false passes of a test on one shape
  - title: NVIDIA, Compute Sanitizer, the overview of its tools
    url: https://docs.nvidia.com/cuda/compute-sanitizer
    how: read
    used_for: what memcheck and racecheck see

tolerances:
  - title: Headroom's kernels/tolerance.py
    how: read
    used_for: the floors and the bound
  - title: PyTorch 2.13 on a CPU, torch.finfo and the article's examples
    how: measured
    used_for: the formats' limits, and the errors of sums

measuring:
  - title: Triton 3.9, do_bench in testing.py
    how: read
    used_for: its events, and how it clears the cache
  - title: Qwen3 in bfloat16 with random weights at batch 8, torch 2.11 and Triton 3.6, NVIDIA H100 80GB HBM3
    how: measured
    used_for: three timers on one norm
  - title: The Triton examples on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the times and counts of single calls
  - title: The first head of qwen3-8b-h100 against itself in Headroom's former decoder, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the noise between starts
  - title: Headroom's microbenchmark and serving rungs
    how: read
    used_for: what each checks and reports

substituting:
  - title: Qwen3 in bfloat16 with random weights at batch 8, torch 2.11 and Triton 3.6, NVIDIA H100 80GB HBM3
    how: measured
    used_for: greedy sequences, and the logit errors of right and wrong kernels
  - title: The config.json of Qwen3-0.6B, Qwen3-8B and Llama 3.1 8B
    how: read
    used_for: the width of a head, and each model's eps
  - title: Headroom's integration rung
    how: read
    used_for: what it serves and reports

scope:
  - title: Spector and others, Look Ma, No Bubbles, Hazy Research, 2025, a reprint of its opening
    url: https://blacknews.news/look-ma-no-bubbles-designing-a-low-latency-megakernel-for-llama-1b-3060
    how: read
    used_for: the reported result of one kernel for a whole model
  - title: The survey of qwen3-8b-h100's first head in Headroom's former decoder, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the step, the gain of torch.compile, and the products' distance from their floors
  - title: The Triton examples on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the gain of RMSNorm
  - title: Qwen3 in bfloat16 with random weights at batch 8, torch 2.11 and Triton 3.6, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the time to read the weights
  - title: Headroom's dispatch rung
    how: read
    used_for: what is plumbing

reviewing:
  - title: Headroom's checklist and ladder
    how: read
    used_for: the six questions, and what the ladder cannot see
  - title: The Triton examples on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the times, and predicted against served gains

attention:
  - title: vLLM 0.26.0, vllm/v1/attention/backends/flash_attn.py and its two model runners
    url: https://github.com/vllm-project/vllm/blob/v0.26.0/vllm/v1/attention/backends/flash_attn.py
    how: read
    used_for: its one call, the layout of its cache, and its padding
  - title: FlashAttention, README.md at 002cce0
    url: https://github.com/Dao-AILab/flash-attention/blob/002cce0a1068f8c07dfccb5a1d232b9a3276947c/README.md
    how: read
    used_for: the alignment of its mask, its window, and how heads are grouped
  - title: FlashAttention3 propagates NaN from KVCache paddings to output, the opening report
    url: https://github.com/Dao-AILab/flash-attention/issues/1745
    how: read
    used_for: NaN from unused slots in a production kernel
  - title: PyTorch 2.13, the docstring of scaled_dot_product_attention
    url: https://github.com/pytorch/pytorch/blob/main/torch/nn/functional.py
    how: read
    used_for: the alignment of is_causal
  - title: transformers 5.17, the Qwen3, Gemma 2 and gpt-oss model files
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/models
    how: read
    used_for: scales, caps and sinks
  - title: Glenn Lockwood, notes on the NVIDIA H100
    url: https://glennklockwood.com/garden/processors/h100
    how: read
    used_for: the number of multiprocessors
  - title: FlashAttention, hopper/heuristics.h at 13d0fd9, which may be from a fork
    url: https://github.com/Dao-AILab/flash-attention/blob/13d0fd9cc276cb666afc88373e2d81449acdc749/hopper/heuristics.h
    how: read
    used_for: when it packs heads and splits a context
  - title: FlashAttention, hopper/softmax.h at 2291ed1, which may be from a fork
    url: https://github.com/Dao-AILab/flash-attention/blob/2291ed1330ce4f54cc5a174b0f6be1aa084e09de/hopper/softmax.h
    how: read
    used_for: the softmax in base 2, and masked rows
  - title: FlashInfer, docs/tutorials/kv_layout.rst at 01c897d
    url: https://github.com/flashinfer-ai/flashinfer/blob/01c897d7075594003c411c0aa5e3befdf0bcae94/docs/tutorials/kv_layout.rst
    how: read
    used_for: the cascade
  - title: The survey of qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: its share and its distance from the roofline
  - title: The Triton examples, predicted against served on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the times of single calls, and the served gain
  - title: The config.json of each model named
    how: read
    used_for: served shapes
  - title: The tuned kernels, their sweeps and their benchmark, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the tuned example's times
  - title: The reviews of the sample history, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the tuned example's served gain, and the kernel for large batches

kv-cache:
  - title: vLLM, csrc/cache_kernels.cu at 9a4b60a
    url: https://github.com/vllm-project/vllm/blob/9a4b60a4c91d972116c01e818048ab8868542d62/csrc/cache_kernels.cu
    how: read
    used_for: two cache layouts, padding, and FP8 on write
  - title: transformers 5.17, the cache of continuous batching
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/generation/continuous_batching/cache.py
    how: read
    used_for: its layout, its two copies and its spare block
  - title: transformers 5.17, the DeepSeek-V3 model file
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/models/deepseek_v3
    how: read
    used_for: the compressed cache
  - title: FlashInfer, docs/tutorials/kv_layout.rst at 01c897d
    url: https://github.com/flashinfer-ai/flashinfer/blob/01c897d7075594003c411c0aa5e3befdf0bcae94/docs/tutorials/kv_layout.rst
    how: read
    used_for: its layouts, its table and the latent cache
  - title: vLLM 0.18.2, Fusion torch.compile passes, the opening table
    url: https://docs.vllm.ai/en/v0.18.2/design/fusions/
    how: read
    used_for: fusion with RoPE
  - title: vLLM, the reference for QkNormRopeKvCacheFusionPass
    url: https://docs.vllm.ai/en/stable/api/vllm/compilation/passes/fusion/qk_norm_rope_kvcache_fusion/
    how: read
    used_for: fusion with the norm and RoPE
  - title: The survey of qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: its share and its distance from the roofline
  - title: The reviews of the sample history, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the tuned example's share and served gain

gemm:
  - title: transformers 5.17, the Qwen3, Qwen2, Phi-3 and Gemma 2 model files
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/models
    how: read
    used_for: fused weights, biases and capped logits
  - title: Triton 3.9, the docstring of tl.dot
    url: https://github.com/triton-lang/triton/blob/main/python/triton/language/core.py
    how: read
    used_for: its default precision
  - title: Glenn Lockwood, notes on the NVIDIA H100
    url: https://glennklockwood.com/garden/processors/h100
    how: read
    used_for: the rated bandwidth, FLOPs and multiprocessors, from which the floors are calculated
  - title: CUTLASS, media/docs/cpp/efficient_gemm.md at 1d18cd2
    url: https://github.com/NVIDIA/cutlass/blob/1d18cd2f18ae5019c384f5d70fd3684ae2cd528b/media/docs/cpp/efficient_gemm.md
    how: read
    used_for: pipelines, warp specialisation and splitting K
  - title: DeepGEMM, README.md at 0274ad7, which may be a side branch
    url: https://github.com/deepseek-ai/DeepGEMM/blob/0274ad7b911b99b4eb6f8d796403811cf1e18f3d/README.md
    how: read
    used_for: its scope and reported rate
  - title: The survey of qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: its share and its distance from the roofline, and the library's kernels
  - title: The Triton examples, predicted against served on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the times of single calls, and the served gain
  - title: The config.json of each model named
    how: read
    used_for: served shapes
  - title: The tuned kernels, their sweeps and their benchmark, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the tuned examples' times, and what tuning them showed
  - title: The reviews of the sample history, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the served gains, and the LM head

rms-norm:
  - title: Zhang and Sennrich, Root Mean Square Layer Normalization, NeurIPS 2019, abstract
    url: https://papers.nips.cc/paper/2019/hash/1e8a19426224ca89e83cef47f1e7f53b-Abstract.html
    how: read
    used_for: what is dropped from LayerNorm
  - title: transformers 5.17, the Qwen3, Gemma 3 and OLMo 2 model files
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/models
    how: read
    used_for: where each model rounds, how it applies its weight, and where it adds the residual
  - title: The rms_norm Triton example on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the times of single calls
  - title: FlashInfer, include/flashinfer/norm.cuh at 039d3c4, which may be from a fork
    url: https://github.com/flashinfer-ai/flashinfer/blob/039d3c46286b30d525fed541dcbc9c15a6580f9a/include/flashinfer/norm.cuh
    how: read
    used_for: its kernels for rows and for heads
  - title: vLLM 0.18.2, Fusion torch.compile passes, the opening table
    url: https://docs.vllm.ai/en/v0.18.2/design/fusions/
    how: read
    used_for: fusion with the all-reduce
  - title: The Triton examples, predicted against served on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the times of single calls, and the served gain
  - title: RMSNorm by Liger, torch.compile and Triton, NVIDIA H100 80GB HBM3
    how: measured
    used_for: large shapes against a copy, and the logit error of a wrong eps
  - title: The tuned kernels, their sweeps and their benchmark, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the tuned example's times
  - title: The reviews of the sample history, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the served gain, and the cheaper launch

rope:
  - title: transformers 5.17, the Qwen3, Cohere, GPT-NeoX and GLM-4 model files
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/models
    how: read
    used_for: each model's pairs, the part that turns, and the form of its table
  - title: transformers 5.17, modeling_rope_utils.py
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/modeling_rope_utils.py
    how: read
    used_for: what long-context schemes change
  - title: vLLM, csrc/pos_encoding_kernels.cu at 04e871c, which may be from a fork
    url: https://github.com/vllm-project/vllm/blob/04e871c212bc3fda804c45f5bdb36f458f02c95b/csrc/pos_encoding_kernels.cu
    how: read
    used_for: the table and rounding of a production kernel
  - title: vLLM, csrc/fused_qknorm_rope_kernel.cu at 12583b9
    url: https://github.com/vllm-project/vllm/blob/12583b9309db4334ee8bab25a649d5e20c087fd7/csrc/fused_qknorm_rope_kernel.cu
    how: read
    used_for: the fused kernel
  - title: vLLM 0.18.2, Fusion torch.compile passes, the opening table
    url: https://docs.vllm.ai/en/v0.18.2/design/fusions/
    how: read
    used_for: fusion with the cache write
  - title: The survey of qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: its share
  - title: The Triton examples, predicted against served on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the times of single calls, and the served gain
  - title: The config.json of each model named
    how: read
    used_for: served shapes
  - title: The reviews of the sample history, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the tuned example, and the rejected rotation

silu-mul:
  - title: transformers 5.17, the Qwen3, Phi-3, Gemma 3 and gpt-oss model files
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/models
    how: read
    used_for: each model's activation and layout
  - title: vLLM, csrc/activation_kernels.cu at 00ccbd4
    url: https://github.com/vllm-project/vllm/blob/00ccbd42dc1f40412cc711c5737cc4be0e7a8145/csrc/activation_kernels.cu
    how: read
    used_for: the layout and rounding of a production kernel
  - title: The silu_mul Triton example on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the times of single calls
  - title: FlashInfer, include/flashinfer/activation.cuh at 162d9af
    url: https://github.com/flashinfer-ai/flashinfer/blob/162d9afca258f07b69b51bd3a9ca23def9414c3d/include/flashinfer/activation.cuh
    how: read
    used_for: its loads and its dependent launch
  - title: DeepGEMM, README.md at 0274ad7, which may be a side branch
    url: https://github.com/deepseek-ai/DeepGEMM/blob/0274ad7b911b99b4eb6f8d796403811cf1e18f3d/README.md
    how: read
    used_for: the activation in its fused layer
  - title: DeepGEMM, Add SM90 FP8 MegaMoE split kernel, the description
    url: https://github.com/deepseek-ai/DeepGEMM/pull/352
    how: read
    used_for: that the released fused layer is for Blackwell
  - title: TensorRT-LLM, optimize llama8B decode, the description
    url: https://github.com/NVIDIA/TensorRT-LLM/pull/12507
    how: read
    used_for: the activation that writes FP8
  - title: The survey of qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: its share and its distance from the roofline
  - title: The config.json of each model named
    how: read
    used_for: served shapes

sampling:
  - title: transformers 5.17, logits_process.py and utils.py
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/generation
    how: read
    used_for: the order of the filters, and its rule for ties
  - title: vLLM, vllm/v1/sample/ops/topk_topp_sampler.py at 0070d30
    url: https://github.com/vllm-project/vllm/blob/0070d3011fbd/vllm/v1/sample/ops/topk_topp_sampler.py
    how: read
    used_for: the passes of a sorting sampler, and the draw by exponential noise
  - title: vLLM, Keep exactly k tokens in top-k with tied logits, the description
    url: https://github.com/vllm-project/vllm/pull/50979
    how: read
    used_for: the rules for ties in its two paths
  - title: SGLang, Keep tied top-k tokens in the PyTorch sampling fallback, the description
    url: https://github.com/sgl-project/sglang/pull/33539
    how: read
    used_for: the rules for ties in its fallback and in FlashInfer
  - title: vLLM, Aligning top_p and top_k Sampling, the description
    url: https://github.com/vllm-project/vllm/pull/1885
    how: read
    used_for: its earlier order of the filters
  - title: FlashInfer, the reference for logits_processor.TopK
    url: https://docs.flashinfer.ai/generated/flashinfer.logits_processor.TopK.html
    how: read
    used_for: the joint filter
  - title: FlashInfer, Sorting-Free GPU Kernels for LLM Sampling, the opening
    url: https://flashinfer.ai/2025/03/10/sampling.html
    how: read
    used_for: the reported saving
  - title: The survey of qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: its share and its distance from the roofline
  - title: The config.json of each model named
    how: read
    used_for: served shapes
  - title: The tuned kernels, their sweeps and their benchmark, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the tuned example's time
  - title: The reviews of the sample history, NVIDIA H100 80GB HBM3
    how: measured
    used_for: its ceiling

moe:
  - title: vLLM 0.26.0 and 0.32.0, vllm/model_executor/layers/fused_moe
    url: https://github.com/vllm-project/vllm/tree/v0.26.0/vllm/model_executor/layers/fused_moe
    how: read
    used_for: its call to the experts, the dtypes of ids, and padding rows
  - title: transformers 5.17, the Qwen3-MoE, Mixtral, gpt-oss and DeepSeek-V3 model files
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/models
    how: read
    used_for: each model's router, and the layout of its experts
  - title: Glenn Lockwood, notes on the NVIDIA H100
    url: https://glennklockwood.com/garden/processors/h100
    how: read
    used_for: the ratio of FLOPs to bandwidth
  - title: vLLM, vllm/model_executor/layers/fused_moe/moe_align_block_size.py at 05be992
    url: https://github.com/vllm-project/vllm/blob/05be99241939c8849bafef74932aed13f956c82f/vllm/model_executor/layers/fused_moe/moe_align_block_size.py
    how: read
    used_for: sorted and padded indices
  - title: DeepGEMM, README.md at 0274ad7, which may be a side branch
    url: https://github.com/deepseek-ai/DeepGEMM/blob/0274ad7b911b99b4eb6f8d796403811cf1e18f3d/README.md
    how: read
    used_for: its grouped layouts and fused layer
  - title: DeepGEMM, Add SM90 FP8 MegaMoE split kernel, the description
    url: https://github.com/deepseek-ai/DeepGEMM/pull/352
    how: read
    used_for: that the released fused layer is for Blackwell
  - title: The config.json of each model named
    how: read
    used_for: served shapes
  - title: The tuned kernels, their sweeps and their benchmark, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the tuned examples' times
  - title: The reviews of the sample history, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the product's share, and the served gains

block-scaling:
  - title: PyTorch, aten/src/ATen/native/cuda/ScaledBlas.cpp at 0174dfa
    url: https://github.com/pytorch/pytorch/blob/0174dfabc023f11a8f78c79c301b49c8d7e02c8b/aten/src/ATen/native/cuda/ScaledBlas.cpp
    how: read
    used_for: the layouts of both scales
  - title: transformers 5.17, integrations/finegrained_fp8.py
    how: read
    used_for: which product it calls
  - title: DeepGEMM, README.md at 0274ad7, which may be a side branch
    url: https://github.com/deepseek-ai/DeepGEMM/blob/0274ad7b911b99b4eb6f8d796403811cf1e18f3d/README.md
    how: read
    used_for: the layouts of its scales
  - title: Forging Giants, High-Precision Accumulation, which retells the DeepSeek-V3 report
    url: https://www.book-ai.org/books/forging-giants/chapter-10/section-04
    how: read
    used_for: the bits in which Hopper adds FP8 products
  - title: The config.json of Qwen/Qwen3-32B-FP8
    how: read
    used_for: the blocks and the shapes

quantisation:
  - title: vLLM, csrc/quantization/fp8/common.cu at 006ccf0
    url: https://github.com/vllm-project/vllm/blob/006ccf0ea309/csrc/quantization/fp8/common.cu
    how: read
    used_for: the three schemes, and the floor under the scale
  - title: PyTorch 2.13 on a CPU, torch.finfo and casts to the three FP8 dtypes
    how: measured
    used_for: the formats' limits, and what becomes of a value that is too large
  - title: FlashInfer, include/flashinfer/norm.cuh at 039d3c4, which may be from a fork
    url: https://github.com/flashinfer-ai/flashinfer/blob/039d3c46286b30d525fed541dcbc9c15a6580f9a/include/flashinfer/norm.cuh
    how: read
    used_for: the norm that writes FP8
  - title: DeepGEMM, README.md at 0274ad7, which may be a side branch
    url: https://github.com/deepseek-ai/DeepGEMM/blob/0274ad7b911b99b4eb6f8d796403811cf1e18f3d/README.md
    how: read
    used_for: the layouts of its scales
  - title: DeepGEMM, tests/test_core.py at 0b2ccde
    url: https://github.com/deepseek-ai/DeepGEMM/blob/0b2ccdec3984ce3db400a9c940de8f7a18968bf8/tests/test_core.py
    how: read
    used_for: the blocks that share a scale
  - title: vLLM, the list of fusion passes
    url: https://docs.vllm.ai/en/stable/api/vllm/compilation/passes/fusion/
    how: read
    used_for: what quantisation is fused with
  - title: The config.json of each model named
    how: read
    used_for: served shapes

data-movement:
  - title: vLLM, csrc/cache_kernels.cu at 9a4b60a
    url: https://github.com/vllm-project/vllm/blob/9a4b60a4c91d972116c01e818048ab8868542d62/csrc/cache_kernels.cu
    how: read
    used_for: copying and swapping blocks
  - title: TensorRT-LLM, optimize llama8B decode, the description
    url: https://github.com/NVIDIA/TensorRT-LLM/pull/12507
    how: read
    used_for: the copies removed before attention
  - title: PyTorch, A guide on good usage of non_blocking and pin_memory(), the introduction
    url: https://pytorch.org/tutorials/_sources/intermediate/pinmem_nonblock.rst.txt
    how: read
    used_for: the cost of pinning
  - title: PyTorch tutorials, a note on the reliability of copies from pinned tensors
    url: https://github.com/pytorch/tutorials/pull/3261
    how: read
    used_for: changing a buffer while it is sent
  - title: NVIDIA forums, An Efficient Matrix Transpose in CUDA Fortran, the discussion
    url: https://forums.developer.nvidia.com/t/an-efficient-matrix-transpose-in-cuda-fortran/148389
    how: read
    used_for: banks and the padded tile
  - title: transformers 5.17, input_outputs.py and cache.py of continuous batching
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/generation/continuous_batching
    how: read
    used_for: packed transfers, streams and block copies
  - title: The survey of qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: bandwidth, a launch, and the phases of a decode step

collectives:
  - title: NVIDIA, nccl-tests, doc/PERFORMANCE.md at 03a204a
    url: https://github.com/NVIDIA/nccl-tests/blob/03a204a1f38aaea17f1a777885bb2d9600ba7eff/doc/PERFORMANCE.md
    how: read
    used_for: the bytes that each collective must send
  - title: vLLM, csrc/custom_all_reduce.cuh at 005c18d
    url: https://github.com/vllm-project/vllm/blob/005c18d61ee2cdb4ef87947dba75eb8829f4a7f8/csrc/custom_all_reduce.cuh
    how: read
    used_for: one stage and two, the size between them, the barriers and the order of the sum
  - title: transformers 5.17, Qwen3's plan for tensor parallelism
    url: https://github.com/huggingface/transformers/tree/main/src/transformers/models/qwen3/configuration_qwen3.py
    how: read
    used_for: which projections leave partial sums
  - title: Glenn Lockwood, notes on the NVIDIA H100
    url: https://glennklockwood.com/garden/processors/h100
    how: read
    used_for: the rated bandwidth of NVLink
  - title: vLLM 0.18.2, Fusion torch.compile passes, the opening table
    url: https://docs.vllm.ai/en/v0.18.2/design/fusions/
    how: read
    used_for: the fused all-reduce
  - title: NVIDIA, the release notes of NCCL 2.18.1
    url: https://docs.nvidia.com/deeplearning/nccl/release-notes/rel_2-18-1.html
    how: read
    used_for: its algorithms, and the warning about LL128
  - title: NCCL, NCCL ALGOs aren't quite documented, the opening report
    url: https://github.com/NVIDIA/nccl/issues/790
    how: read
    used_for: the variable that chooses the algorithm
  - title: The config.json of each model named
    how: read
    used_for: served shapes

hopper:
  - title: NVIDIA, Hopper Tuning Guide, in excerpts and quotations
    url: https://docs.nvidia.com/cuda/hopper-tuning-guide/
    how: read
    used_for: the SM's limits, clusters and L2
  - title: NVIDIA, Blackwell Tuning Guide
    url: https://docs.nvidia.com/cuda/blackwell-tuning-guide/
    how: read
    used_for: the shared memory and clusters that Hopper has too
  - title: Austin and others, How to Think About GPUs
    url: https://github.com/jax-ml/scaling-book/blob/1234196bdaf49fcffc08be540bdb500d173189e7/gpus.md
    how: read
    used_for: rates, bandwidth, SMs and L2 of the H100 and H200
  - title: torch 2.13, Inductor's table of data sheets
    url: https://github.com/pytorch/pytorch/blob/main/torch/_inductor/analysis/device_info.py
    how: read
    used_for: the H100's rates, and that NVIDIA prints them with sparsity
  - title: NVIDIA Hopper Architecture In-Depth and the H100 data sheet, in quotations
    how: read
    used_for: the H100 PCIe
  - title: CUDA 13.0, cuda_occupancy.h and cuda.h
    how: read
    used_for: the units of allocation, and the rules for a tensor map
  - title: NVIDIA, PTX ISA, in excerpts and quotations
    url: https://docs.nvidia.com/cuda/parallel-thread-execution/
    how: read
    used_for: wgmma, its target and the proxy fence
  - title: Shah and others, FlashAttention-3, the passage on pingpong scheduling
    url: https://arxiv.org/abs/2407.08608
    how: read
    used_for: the rate of exponentials
  - title: DeepSeek-V3 Technical Report, the passage on accumulation precision
    url: https://arxiv.org/abs/2412.19437
    how: read
    used_for: FP8 accumulation
  - title: Triton 3.9, its compiler backends and runtime
    url: https://github.com/triton-lang/triton
    how: read
    used_for: its target, and its default for FP8 accumulation
  - title: A bfloat16 product compiled with Triton 3.9, without a GPU
    how: measured
    used_for: the instructions chosen and the shared memory allocated
  - title: Headroom's benchmarks on an NVIDIA H100 80GB HBM3
    how: measured
    used_for: the roofline, the distances from it, and the gains
  - title: NVIDIA, CUDA C++ Programming Guide, the passage on distributed shared memory
    url: https://docs.nvidia.com/cuda/cuda-c-programming-guide/
    how: read
    used_for: the barriers at a cluster's start and end
  - title: Single instructions assembled with ptxas 13.0, without a GPU
    how: measured
    used_for: which targets accept wgmma, bulk copies, clusters and tcgen05

ampere:
  - title: NVIDIA, Ampere Tuning Guide
    url: https://docs.nvidia.com/cuda/ampere-tuning-guide/
    how: read
    used_for: the limits of both SMs, asynchronous copies and matrix shapes
  - title: torch 2.13, Inductor's table of data sheets
    url: https://github.com/pytorch/pytorch/blob/main/torch/_inductor/analysis/device_info.py
    how: read
    used_for: the A100's rates and bandwidth
  - title: Lockwood, NVIDIA A100
    url: https://glennklockwood.com/garden/processors/A100
    how: read
    used_for: SMs, and the 40 GB card
  - title: Triton 3.9, its compiler backends and runtime
    url: https://github.com/triton-lang/triton
    how: read
    used_for: FP8 types, descriptors and the default precision
  - title: A bfloat16 product compiled with Triton 3.9, without a GPU
    how: measured
    used_for: the instructions chosen and the shared memory allocated
  - title: Single instructions assembled with ptxas 13.0, without a GPU
    how: measured
    used_for: which targets accept wgmma, bulk copies, clusters and tcgen05
  - title: Austin and others, How to Think About GPUs
    url: https://github.com/jax-ml/scaling-book/blob/1234196bdaf49fcffc08be540bdb500d173189e7/gpus.md
    how: read
    used_for: the A100's tensor rate, SMs and L2

ada:
  - title: NVIDIA, Ada Tuning Guide
    url: https://docs.nvidia.com/cuda/ada-tuning-guide/
    how: read
    used_for: the SM's limits
  - title: NVIDIA's L40 and L40S data sheets, as a reseller reprints them
    url: https://www.mullet.se/product.html?product_id=355414
    how: read
    used_for: rates, bandwidth and the link
  - title: IT Creations, NVIDIA L40S
    url: https://www.itcreations.com/nvidia-gpu/nvidia-l40s-gpu-accelerator
    how: read
    used_for: that it has no NVLink
  - title: torch 2.13, Inductor's table of data sheets
    url: https://github.com/pytorch/pytorch/blob/main/torch/_inductor/analysis/device_info.py
    how: read
    used_for: the L4's rates, halved to dense
  - title: Published deviceQuery output of an L4 and an L40S
    how: read
    used_for: SMs, L2, and the memory clock and bus
  - title: A bfloat16 product compiled with Triton 3.9, without a GPU
    how: measured
    used_for: the instructions chosen and the shared memory allocated
  - title: Headroom's benchmarks on an NVIDIA H100 80GB HBM3
    how: measured
    used_for: the time that an RMSNorm kernel saves
  - title: Single instructions assembled with ptxas 13.0, without a GPU
    how: measured
    used_for: which targets accept wgmma, bulk copies, clusters and tcgen05

blackwell:
  - title: NVIDIA, Blackwell Tuning Guide
    url: https://docs.nvidia.com/cuda/blackwell-tuning-guide/
    how: read
    used_for: the limits of both SMs, and L2
  - title: NVIDIA's Blackwell data sheet, as reprinted
    url: https://zdszero.github.io/Computer/Artificial_Intelligence/Hardware.html
    how: read
    used_for: rates, halved to dense, and bandwidth
  - title: Chips and Cheese, Nvidia's B200
    url: https://chipsandcheese.com/p/nvidias-b200-keeping-the-cuda-juggernaut
    how: read
    used_for: the count of SMs
  - title: CUTLASS, Blackwell SM100 GEMMs
    url: https://github.com/NVIDIA/cutlass/blob/19fc8b0f4a67e4b033fb0ff1b74e897a1eba39d5/media/docs/cpp/blackwell_functionality.md
    how: read
    used_for: tcgen05 and the block-scaled formats
  - title: NVIDIA, PTX ISA, in excerpts and quotations
    url: https://docs.nvidia.com/cuda/parallel-thread-execution/
    how: read
    used_for: tensor memory
  - title: A bfloat16 product compiled with Triton 3.9, without a GPU
    how: measured
    used_for: the instructions chosen and the shared memory allocated
  - title: Single instructions assembled with ptxas 13.0, without a GPU
    how: measured
    used_for: which targets accept wgmma, bulk copies, clusters and tcgen05

cdna3:
  - title: AMD, MI300 series microarchitecture
    url: https://github.com/ROCm/ROCm/blob/41a18f236b83ad9844019fbfbb07eef68bb437f8/docs/conceptual/gpu-arch/mi300.md
    how: read
    used_for: rates, bandwidth and dies
  - title: AMD, Accelerator and GPU hardware specifications
    url: https://github.com/ROCm/ROCm/blob/671d2acebbc4cc58474ce33b24a8ddb62d8de558/docs/reference/gpu-arch-specs.rst
    how: read
    used_for: LDS, registers and caches
  - title: AMD, MI300X workload optimization
    url: https://github.com/ROCm/ROCm/blob/152bd47dc58321a97c9ceced296edd8f8516c97d/docs/how-to/rocm-for-ai/inference-optimization/workload.rst
    how: read
    used_for: grids, stages, occupancy, strides and matrix instructions
  - title: AMD, ROCm Compute Profiler, pipeline descriptions
    url: https://rocm.docs.amd.com/projects/omniperf/en/docs-6.3.0/conceptual/pipeline-descriptions.html
    how: read
    used_for: wavefronts in a CU
  - title: Triton 3.9, its compiler backends and runtime
    url: https://github.com/triton-lang/triton
    how: read
    used_for: the native FP8 types and the default precision
  - title: A bfloat16 product compiled with Triton 3.9, without a GPU
    how: measured
    used_for: the instructions chosen and the shared memory allocated
  - title: AMD, HIP's headers for warp functions
    how: read
    used_for: the width of a shuffle and of its mask

your-machine:
  - title: Headroom's benchmarks on an NVIDIA H100 80GB HBM3
    how: measured
    used_for: the three numbers, the projection's times, the noise and the late launches
  - title: torch 2.13, Inductor's table of data sheets
    url: https://github.com/pytorch/pytorch/blob/main/torch/_inductor/analysis/device_info.py
    how: read
    used_for: published peaks, and its entry for the L4
  - title: Published deviceQuery output of an L4
    how: read
    used_for: its memory clock and bus

qwen3:
  - title: transformers 5.17, the Qwen3 model and config
    url: https://github.com/huggingface/transformers/tree/main/src/transformers
    how: read
    used_for: the layer and its switches
  - title: The config.json of Qwen3-0.6B, Qwen3-8B and Qwen3-32B-FP8
    how: read
    used_for: shapes and switches
  - title: Headroom's benchmarks on an NVIDIA H100 80GB HBM3
    how: measured
    used_for: shares, gains and logit errors, with random weights

qwen3-moe:
  - title: transformers 5.17, the Qwen3 MoE model
    url: https://github.com/huggingface/transformers/tree/main/src/transformers
    how: read
    used_for: the router, the experts and their layout
  - title: The config.json of Qwen3-30B-A3B
    how: read
    used_for: shapes and switches
  - title: Headroom's benchmarks on an NVIDIA H100 80GB HBM3
    how: measured
    used_for: the bandwidth and the ridge point

llama:
  - title: transformers 5.17, the Llama model and modeling_rope_utils.py
    url: https://github.com/huggingface/transformers/tree/main/src/transformers
    how: read
    used_for: the layer, its biases and the rescaled RoPE
  - title: The config.json of Llama 3.1 8B
    how: read
    used_for: shapes and switches
  - title: Meta, llama-models, sku_list.py
    url: https://github.com/meta-llama/llama-models/blob/084b88e939e954d2851ee28f96398ca54aa8f8f9/models/sku_list.py
    how: read
    used_for: the sizes of 70B and 405B; the intermediate sizes follow from its multipliers

gemma:
  - title: transformers 5.17, the Gemma 2, 3 and 4 models and configs, and modeling_rope_utils.py
    url: https://github.com/huggingface/transformers/tree/main/src/transformers
    how: read
    used_for: the layers and their switches
  - title: transformers, the Gemma 3 conversion script
    url: https://github.com/huggingface/transformers/blob/09b29cda020bf988b97e560eefa94ccd9f5a9ff4/src/transformers/models/gemma3/convert_gemma3_weights_orbax_to_hf.py
    how: read
    used_for: the sizes of Gemma 3
  - title: The config.json of Gemma 4 26B-A4B
    how: read
    used_for: shapes and switches

triton-patterns:
  - title: Triton 3.9, its compiler backends and runtime
    url: https://github.com/triton-lang/triton
    how: read
    used_for: specialisation, autotuning and compiling for a named target
  - title: Headroom's benchmarks on an NVIDIA H100 80GB HBM3
    how: measured
    used_for: the time of one row for each program
  - title: Triton 3.9's interpreter on a CPU
    how: measured
    used_for: the examples, and the dtypes that it gets right
  - title: The tuned kernels, their sweeps and their benchmark, NVIDIA H100 80GB HBM3
    how: measured
    used_for: what starting early and prefetching save

cuda-patterns:
  - title: NVIDIA, CUDA C++ Programming Guide, in quotations
    url: https://docs.nvidia.com/cuda/cuda-c-programming-guide/
    how: read
    used_for: banks, the barriers and fences of a bulk copy, and the limit of 48 KiB
  - title: The examples compiled with nvcc 13.0 for sm_90, without a GPU
    how: measured
    used_for: that they compile, and the width of their accesses
  - title: AMD, HIP's headers for warp functions
    how: read
    used_for: the width of a shuffle and of its mask
