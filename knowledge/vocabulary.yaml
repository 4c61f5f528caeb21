# The field's names, for search and its filters. A team's catalog may have a file like this one, which adds to it.
# Case, spaces, hyphens, underscores and a plural make no difference: "split-K" covers splitk and SPLIT_K.
# An operator's own name, title and aliases are in its spec.

# Names that need nothing more said of them. Like every name below, they are never taken for typos.
names: [vLLM, SGLang, FlashInfer, llama.cpp, ggml, Liger, AITER, CUTLASS, cuDNN, LMDeploy, MLX, torchao, xFormers,
  bitsandbytes, Unsloth, Ollama, TensorRT, ONNX, cuTile, TileLang, Gluon, Helion, ThunderKittens, Pallas, NVRTC, NVTX,
  CUPTI, ptxas, nvcc, SASS, cubin, NVLink, PCIe, RDMA, LoRA, ALiBi, EPLB, NSA, DSA, logprob, mbarrier,
  stmatrix, cp.async, syncthreads, syncwarp, shfl, memcpy, memset, memcheck, racecheck, synccheck, initcheck, TF32,
  denormal, subnormal, CuPy, Numba, LLVM, MLIR, TTGIR, TVM, Mojo, Hidet, QuACK, Dynamo, AOTI, pybind, nanobind,
  Megatron, DeepSpeed, KTransformers, FBGEMM, XGrammar, NIXL, Mooncake, LMCache, NVSwitch, SYCL, OpenCL, WebGPU, MUSA,
  Trainium, Gaudi, Rubin, Jetson, Grok, LLaVA, Pixtral, Kimi, gpt-oss, ReLU, Hadamard, ping-pong, mainloop, MUFU,
  setmaxnreg, MFU, MBU]

# Other spellings of the same thing. Each finds the same results.
spellings:
  # Launches
  PDL: [programmatic dependent launch, dependent launch, programmatic stream serialization, early launch,
    early launches, launch early, launched early, launches early, launching early, launch_pdl, enable_pdl,
    griddepcontrol, gdc_wait, gdc_launch_dependents, cudaGridDependencySynchronize]
  CUDA graph: [graph replay, graph capture, HIP graph, CUDAGraph]
  host overhead: [launch overhead, CPU overhead, Python overhead, dispatch overhead, host-bound, CPU-bound,
    launch-bound, host time, host's time]
  persistent: [persistent kernel, megakernel]
  torch.compile: [Inductor, TorchInductor]
  autotune: [autotuning, autotuner, autotuned]
  JIT: [just in time]

  # Inside a GPU
  TMA: [tensor memory accelerator, bulk copy, bulk copies, cp.async.bulk]
  WGMMA: [warpgroup MMA, GMMA]
  tcgen05: [UMMA]
  TMEM: [tensor memory]
  tensor core: [MMA, WMMA, HMMA, IMMA, MFMA, matrix core]
  shared memory: [smem, shmem, LDS]
  DSMEM: [distributed shared memory, distributed smem]
  global memory: [gmem, HBM, DRAM, VRAM]
  CTA: [thread block]
  2-CTA: [two CTA, CTA pair]
  CLC: [cluster launch control]
  warp specialisation: [warp specialization, warp specialised, warp specialized, warp spec]
  bandwidth: [BW]
  memory-bound: [bandwidth-bound, mem-bound]
  register: [reg]
  register spill: [reg spill, register spilling]
  atomic: [atomicAdd]
  FMA: [fused multiply add, FFMA]
  ldmatrix: [LDSM]
  reciprocal: [rcp]
  fast maths: [fast math, use_fast_math]
  vectorised: [vectorized, vectorise, vectorize, vectorisation, vectorization]
  D2H: [DtoH, device to host]
  H2D: [HtoD, host to device]

  # Products and precision
  GEMM: [matmul, matrix multiply, matrix multiplication, matrix product, SGEMM, HGEMM]
  GEMV: [matvec, matrix vector, MMVQ]
  scaled_mm: [cutlass_scaled_mm]
  skinny: [small M, tall and skinny]
  split-K: [split of the depth, split the depth, K split]
  bfloat16: [bf16]
  float16: [fp16, f16, half precision]
  float32: [fp32, f32, single precision]
  float64: [fp64, f64, double precision]
  FP8: [float8, e4m3, e4m3fn, e4m3fnuz, e5m2]
  FP4: [float4, e2m1]
  int4: [4-bit, u4]
  int32: [32-bit, 32 bits, i32]
  int64: [64-bit, 64 bits, i64]
  E8M0: [UE8M0]
  quantisation: [quantization, quantise, quantize, quantised, quantized, quantising, quantizing, quant]
  dequantisation: [dequantization, dequantise, dequantize, dequantised, dequantized, dequantising, dequantizing,
    dequant]
  amax: [absmax]
  per row: [rowwise]
  per group: [groupwise]
  epsilon: [eps]
  log-sum-exp: [LSE]
  norm: [normalisation, normalization, normalise, normalize, normalised, normalized]
  fusion: [fuse, fused, fusing]

  # Attention and models
  FlashAttention: [flash attn, FA, flash_attn_varlen_func, flash_attn_with_kvcache]
  FA2: [FlashAttention-2, flash attn 2]
  FA3: [FlashAttention-3, flash attn 3]
  FA4: [FlashAttention-4, flash attn 4]
  SDPA: [scaled dot product attention]
  SWA: [sliding window, sliding window attention, local attention]
  attention sink: [sink]
  soft cap: [soft capping, logit soft cap]
  split-KV: [KV split, num_splits, num_kv_splits]
  SageAttention: [sage attn]
  GQA: [grouped query attention]
  MQA: [multi-query attention]
  MHA: [multi-head attention]
  KV cache: [key value cache, paged cache, paged KV, paged KV cache]
  linear attention: [linear attn]
  GDN: [gated delta rule, gated DeltaNet, gated delta net, DeltaNet]
  causal_conv1d: [conv1d]
  FLA: [flash linear attention]
  MoE: [mixture of experts]
  speculative decoding: [spec decode, spec decoding, spec dec, speculative, speculative decode]
  MTP: [multi-token prediction]
  DeepSeek-V3: [DSV3]
  DeepSeek-R1: [DSR1]

  # Serving
  batch size: [bs, bsz]
  batch 1: [bs=1, bsz=1, batch size 1, batch size of 1, batch size one, batch of 1, batch of one, batch one, M=1,
    concurrency 1, single request, one request]
  small batch: [small batches, small batch size, low batch, low concurrency]
  long context: [long prompt, long sequence, long seq, long ctx, long request]
  sequence length: [seqlen]
  TTFT: [time to first token, first token]
  TPOT: [time per output token, time per token, per-token latency, ITL, inter-token latency, TBT, decode latency]
  throughput: [tput, tok/s, tokens/s, tokens per second, tokens a second, TPS]
  end to end: [e2e]
  microbenchmark: [microbench]
  TP: [tensor parallel, tensor parallelism]
  EP: [expert parallel, expert parallelism]
  DP: [data parallel, data parallelism]
  all_reduce: [AR]
  all-to-all: [all2all, A2A]
  symmetric memory: [symm mem, symmem]
  PP: [pipeline parallel, pipeline parallelism]

  # Faults
  IMA: [illegal memory access, illegal memory accesses, illegal address, illegal access, invalid memory access,
    memory access fault, cudaErrorIllegalAddress]
  out of bounds: [OOB]
  OOM: [out of memory]
  segfault: [segmentation fault, SIGSEGV]
  race: [race condition, data race, racy]
  hang: [hung, deadlock]
  determinism: [deterministic, nondeterministic, nondeterminism, bit identical, bitwise identical, reproducible]
  batch invariance: [batch invariant]
  perplexity: [PPL]

  # Libraries, tools and hardware
  TensorRT-LLM: [TRT-LLM, trtllm-gen]
  SGLang: [SGL, sgl-kernel]
  Hugging Face: [HF]
  Transformer Engine: [TE]
  CuTe DSL: [CuTe]
  ncu: [Nsight Compute]
  nsys: [Nsight Systems]
  ROCm: [AMD, HIP]
  CPU: [x86_64, aarch64]
  Hopper: [sm_90, sm_90a]
  H100: [GH100]
  Ampere: [sm_80]
  Ada: [Ada Lovelace, sm_89]
  Blackwell: [sm_100, sm_100a]
  SM103: [sm_103a]
  SM120: [sm_120a, sm_121]
  Turing: [sm_75]
  Volta: [sm_70]
  RTX 3090: ['3090']
  RTX 4090: ['4090']
  RTX 5090: ['5090']
  GB10: [DGX Spark]
  CDNA2: [gfx90a]
  CDNA3: [gfx942]
  CDNA4: [gfx950]
  MI250X: [MI250]
  MI300X: [MI300]
  MI325X: [MI325]
  MI350X: [MI350]
  MI355X: [MI355]
  RDNA3: [gfx11, gfx1100, gfx1101, gfx1151]
  RDNA4: [gfx12, gfx1200, gfx1201]
  Apple silicon: [Apple]

# Kinds of a wider subject. The subject finds them all. Each finds what names it, and then the rest of the subject.
narrower:
  attention: [SDPA, GQA, MQA, MHA, XQA, split-KV, cascade attention, FlexAttention, SageAttention,
    RadixAttention]
  attention_prefill: [FlashAttention]
  FlashAttention: [FA2, FA3, FA4]
  attention_extended: [SWA, attention sink, soft cap]
  mla_decode: [FlashMLA]
  kv_cache_append: [slot_mapping, concat_and_cache_mla]
  moe_layer: [moe_align_block_size, moe_sum, moe_permute, unpermute, MegaBlocks, ScatterMoE, SonicMoE]
  sampling: [min-p]
  linear attention: [GDN, KDA, GLA, RWKV, FLA, Mamba, SSM]
  rope: [mRoPE, YaRN, NeoX]
  norm: [LayerNorm]
  GEMM: [GEMV, cuBLAS, hipBLAS, hipBLASLt, rocBLAS, split-K, stream-K, swapAB, BMM]
  skinny: [wvSplitK]
  cuBLAS: [nvjet, cuBLASLt, xmma]
  block_scaled_gemm: [DeepGEMM, E8M0, scaled_mm]
  w4a16_gemm: [Marlin, Machete, AWQ, GPTQ, ExLlama, EXL2, EXL3, GemLite, BitBLAS, tinygemm, HQQ, NF4, int4]
  GPTQ: [AutoGPTQ]
  quantisation: [FP4, W8A8, W8A16, W4A8, W4A4, GGUF, MMQ, SmoothQuant, QServe, AQLM, KIVI, FP6]
  FP4: [NVFP4, MXFP4]
  FP8: [MXFP8]
  collective: [NCCL, RCCL, NVLS, NVSHMEM, multimem, DeepEP, pplx, MoRI, all-to-all]
  tensor core: [WGMMA, tcgen05]
  speculative decoding: [MTP, EAGLE, Medusa, drafter]
  small batch: [batch 1]
  TP: [TP=2, TP=4, TP=8]
  latency: [TTFT, TPOT]
  out of bounds: [IMA]
  determinism: [batch invariance]
  accuracy: [GSM8K, MMLU, GPQA, AIME, perplexity, lm-eval]
  ROCm: [CDNA2, CDNA3, CDNA4, RDNA3, RDNA4]
  DeepSeek: [DeepSeek-V3, DeepSeek-R1]
  Llama: [Llama 2, Llama 3, Llama 4]
  Gemma: [Gemma 2, Gemma 3, Gemma 4]
  Qwen: [Qwen2, Qwen3, Qwen3.5]

# Each architecture with its GPUs. In a query the first stands for the architecture, so H100 finds what Hopper does.
hardware:
  Hopper: [H100, H200, H20, H800, GH200]
  Blackwell: [B200, B100, B300, GB200, GB300, SM103, SM120]
  SM120: [RTX 5090, RTX 5080, RTX 5070, RTX 5060, RTX PRO 6000, GB10]
  Ampere: [A100, A800, A10, A10G, A30, A40, RTX 3090, RTX 3080, RTX 3070, RTX 3060, SM86]
  Ada: [L40S, L40, L4, L20, RTX 4090, RTX 4080, RTX 4070, RTX 4060, RTX 6000 Ada]
  Turing: [T4, RTX 2080]
  Volta: [V100]
  Pascal: [P100, P40, GTX 1080]
  CDNA2: [MI250X, MI210]
  CDNA3: [MI300X, MI300A, MI308X, MI325X]
  CDNA4: [MI355X, MI350X]
  RDNA3: [RX 7900]
  RDNA4: [R9700, RX 9070]
  Apple silicon: [M1 Max, M1 Ultra, M2 Max, M2 Ultra, M3 Max, M3 Ultra, M4 Max]
  CPU: []

# Each family of models, with a regular expression for its members' names in lower case. The first match wins.
models:
  Llama: llama
  Qwen3.5: qwen.?3([._ -][56](?![0-9.]*b)|.?next)
  Qwen3 MoE: qwen.?3.*(moe|a[0-9]+b)
  Qwen3: qwen.?3(?![0-9])
  Qwen2: qwen.?2
  DeepSeek-V3: deep.?seek.?(v3|r1)|\bds.?(v3|r1)
  DeepSeek: deep.?seek
  gpt-oss: gpt.?oss
  Gemma: gemma
  GLM: glm
  Granite: granite
  Kimi: kimi
  MiniMax: minimax
  Mistral: mistral
  Mixtral: mixtral
  Nemotron: nemotron
  Phi: \bphi
