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
  - title: Headroom's microbenchmark and serving checks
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
  - title: The decode changes for Qwen3, reviewed in stock vLLM 0.26.0, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the norm that adds a split product

verification:
  - title: Headroom's checks from manifest to controls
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
  - title: Headroom's microbenchmark and serving checks
    how: read
    used_for: what each checks and reports

substituting:
  - title: Qwen3 in bfloat16 with random weights at batch 8, torch 2.11 and Triton 3.6, NVIDIA H100 80GB HBM3
    how: measured
    used_for: greedy sequences, and the logit errors of right and wrong kernels
  - title: The config.json of Qwen3-0.6B, Qwen3-8B and Llama 3.1 8B
    how: read
    used_for: the width of a head, and each model's eps
  - title: Headroom's integration check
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
  - title: Headroom's dispatch check
    how: read
    used_for: what is plumbing

reviewing:
  - title: Headroom's checklist and checks
    how: read
    used_for: the six questions, and what the checks cannot see
  - title: The Triton examples on qwen3-8b-h100, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the times, and predicted against served gains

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
  - title: The decode changes for Qwen3, reviewed in stock vLLM 0.26.0, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the shares and the gain in vLLM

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
  - title: The decode changes for Qwen3, reviewed in stock vLLM 0.26.0, NVIDIA H100 80GB HBM3
    how: measured
    used_for: the experts touched, and a step in vLLM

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
