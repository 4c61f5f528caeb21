kernel-problem:
  title: Is it a kernel problem?
  summary: The parts of a serving step, what overlaps, and how to tell whether a kernel is what holds it up.
  when: before you choose something to make faster
  kind: guide

profiling:
  title: Profiling
  summary: Choosing the target, what to capture with which tool, and how a profile misleads.
  when: before you capture or read a profile
  kind: guide

ceiling:
  title: The ceiling
  summary: What a kernel can gain end to end, and how to find its share and its speedup honestly.
  when: before you write a claim, or when a fast kernel gained nothing
  kind: guide

signature:
  title: Choosing the signature
  summary: Where to cut an operator, what must stay on the device, strides, workspace and the envelope.
  when: before you fix a kernel's arguments and its envelope
  kind: guide

writing:
  title: Writing a kernel
  summary: Triton, CUDA C++, NVRTC and PTX, when to use each, and the order of the work.
  when: before you choose a language and start on the code
  kind: guide

fusion:
  title: Fusion
  summary: The launches and traffic that a fusion removes, against the registers and shared memory that it takes.
  when: before you merge two kernels
  kind: guide

verification:
  title: Verification
  summary: What a failure of each rung from manifest to controls usually means, and how to find and mend it.
  when: when a kernel fails a check, or before you test one
  kind: guide

tolerances:
  title: Tolerances
  summary: How far a right kernel may be from its reference, and why a fixed tolerance passes wrong ones.
  when: when an error is just over the bound, or before you compare outputs
  kind: guide

measuring:
  title: Measuring
  summary: Timers, caches and noise, and what to do when the microbenchmark or the serving run fails.
  when: before you time a kernel, or when a timed rung fails
  kind: guide

substituting:
  title: Substituting into a model
  summary: Proving that the model calls a kernel and keeps its fidelity, and finding the fault when it does not.
  when: before you seat a kernel in a model, or when integration fails
  kind: guide

scope:
  title: Scope
  summary: What counts as a kernel, what makes one composable, and why one kernel for a whole model rarely pays.
  when: before you wrap a library or plan a persistent kernel
  kind: guide

reviewing:
  title: Reviewing
  summary: What to look for in the source and the evidence that the ladder cannot see, and how to write a conclusion.
  when: before you review a kernel
  kind: guide

attention:
  title: Attention
  summary: Paged decode, packed prefill and mixed batches, their masks, and how context length sets their share.
  when: before you write or review an attention kernel
  kind: operator
  operators: [attention, attention_decode, attention_prefill]

kv-cache:
  title: KV cache append
  summary: Slots, padding and cache layouts, and how a write lands in another request's context.
  when: before you write or review a kernel that writes to a paged cache
  kind: operator
  operators: [kv_cache_append]

gemm:
  title: Projections and the gated MLP
  summary: The matrix products of a step, and the floor that reading their weights sets.
  when: before you write or review a matrix product
  kind: operator
  operators: [qkv_projection, output_projection, lm_head, gated_mlp]

rms-norm:
  title: RMSNorm
  summary: The formula and its fused forms, where models differ, what bounds it, and how it goes silently wrong.
  when: before you write or review a normalisation kernel
  kind: operator
  operators: [rms_norm, add_rms_norm, qk_norm, qk_norm_rope]

rope:
  title: RoPE
  summary: The rotation, the two ways to pair elements, and its fusion with the QK norm.
  when: before you write or review a rotary embedding kernel
  kind: operator
  operators: [rope, qk_norm_rope]

silu-mul:
  title: SiLU and multiply
  summary: The gated activation, its layouts, and why a faster one seldom moves a server.
  when: before you write or review an activation kernel
  kind: operator
  operators: [silu_mul]

sampling:
  title: Top-k and sampling
  summary: The filters and their order, where engines differ on ties, and how a random draw is judged.
  when: before you write or review a top-k or sampling kernel
  kind: operator
  operators: [topk, sampling]

moe:
  title: Mixture of experts
  summary: The router, the grouped product and the whole layer, and why batching does little to spread their cost.
  when: before you write or review a router, a grouped matrix product or a layer of experts
  kind: operator
  operators: [moe_router, moe_grouped_gemm, moe_layer]

quantisation:
  title: FP8 quantisation
  summary: The formats, the scale of each token, and why equal bytes are the wrong test.
  when: before you write or review a quantisation kernel
  kind: operator
  operators: [quantize_fp8]

block-scaling:
  title: FP8 by groups and blocks
  summary: A scale for each 128 activations and each 128 × 128 weights, the product that takes them, and their layouts.
  when: before you write or review a group quantiser or a block-scaled product
  kind: operator
  operators: [quantize_fp8_groups, block_scaled_gemm]

data-movement:
  title: Data movement
  summary: Copies, gathers, transposes, block copies and host transfers, and how to do without them.
  when: when a profile shows copies, or before you write a kernel that only moves data
  kind: operator
  operators: [kv_cache_append]

collectives:
  title: Collectives
  summary: All-reduce and its two halves, when latency or the link bounds them, and what counts as a kernel.
  when: before you write or review a kernel that spans several GPUs
  kind: operator
  operators: [all_reduce, all_gather, reduce_scatter]

hopper:
  title: Hopper
  summary: 'The H100 and H200: limits, occupancy, wgmma, TMA, clusters, FP8, L2, and what we measured.'
  when: before you design or tune a kernel for an H100 or H200
  kind: hardware
  hardware: [hopper]

ampere:
  title: Ampere
  summary: The A100's limits, why compressed weights stop paying early, and what a Hopper kernel loses.
  when: before you port a kernel to an A100 or an sm_86 card
  kind: hardware
  hardware: [ampere]

ada:
  title: Ada
  summary: The L40S and L4, where bytes decide, the cache flatters benchmarks and shared memory is small.
  when: before you port a kernel to an L40S or L4
  kind: hardware
  hardware: [ada]

blackwell:
  title: Blackwell
  summary: The B200's limits, tensor memory and block scales, and why sm_100 and sm_120 are different targets.
  when: before you port a kernel to a Blackwell GPU
  kind: hardware
  hardware: [blackwell]

cdna3:
  title: AMD CDNA3
  summary: The MI300X's limits, wavefronts of 64, its small LDS and its own FP8 format.
  when: before you port a kernel to an MI300X
  kind: hardware
  hardware: [cdna3]

your-machine:
  title: Your machine
  summary: How to measure the bandwidth, rate, launch cost, cache and noise of the card that you have.
  when: before you trust a roofline or a timing on a new machine
  kind: hardware

qwen3:
  title: Qwen3
  summary: The dense layer, its shapes from 0.6B to 32B, where its time goes, and what breaks a substitution.
  when: before you put a kernel into a dense Qwen3 model
  kind: model
  models: [qwen3]

qwen3-moe:
  title: Qwen3 MoE
  summary: The router and experts of Qwen3-30B-A3B, and how many weights a batch really reads.
  when: before you put a kernel into a Qwen3 model with experts
  kind: model
  models: [qwen3-moe]

llama:
  title: Llama
  summary: The layer, the shapes of Llama 3.1, its rescaled RoPE, and what breaks a substitution.
  when: before you put a kernel into a Llama model
  kind: model
  models: [llama]

gemma:
  title: Gemma
  summary: How Gemma 2, 3 and 4 differ from Llama and from each other in norms, scales, windows and RoPE.
  when: before you claim that a kernel fits a Gemma model
  kind: model
  models: [gemma]

triton-patterns:
  title: Triton patterns
  summary: Runnable kernels for row tiles, a running softmax, block tables and split sums, and when Triton compiles.
  when: when you write a kernel in Triton
  kind: pattern

cuda-patterns:
  title: CUDA patterns
  summary: Wide accesses, block sums, shared memory banks and bulk copies, and how to read what was compiled.
  when: when you write a kernel in CUDA C++
  kind: pattern
