# An operator's article is not listed here: it has its entry and its sources as front matter.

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
  summary: What a failure of each check from manifest to controls usually means, and how to find and mend it.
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
  when: before you time a kernel, or when a timed check fails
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
  summary: What to look for in the source and the evidence that the checks cannot see, and how to write a conclusion.
  when: before you review a kernel
  kind: guide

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
