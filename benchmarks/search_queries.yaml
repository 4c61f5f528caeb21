# Queries as a kernel engineer would type them, for the sample history and the field's rejections. A language model
# wrote and labelled them before search was tuned. A hit is right if its title matches `title`, if it is a review or
# a rejection whose title or text matches `text`, or if it is one of `articles`.

tuning:
  - {q: PDL, text: 'PDL|launched early|early launch|dependent launch'}
  - {q: does PDL help rmsnorm, title: 'RMSNorm.*launched early|RMSNorm inside the QKV'}
  - {q: bs=1 worse, text: '(bs=1|batch(.size)?.(1|one)\b|single (long )?request).*(slow|los[est]|regress|idle)|(slow|los[est]|regress).*(bs=1|batch(.size)?.(1|one)\b|single (long )?request)'}
  - {q: marlin, text: 'Marlin', articles: [weight-only-gemm]}
  - {q: marlin fp16 reduce accuracy, title: "Marlin's global reduction"}
  - {q: fused_add_rms_norm, title: 'add inside the norm|fused.add', articles: [rms-norm]}
  - {q: reshape_and_cache_flash, title: 'reshape_and_cache|KV cache append|appended', articles: [kv-cache]}
  - {q: topk_softmax nan, title: 'argmax in topk_softmax'}
  - {q: nvjet, text: 'cuBLAS', articles: [gemm]}
  - {q: splitk moe, title: 'Split-K in the Triton fused_moe'}
  - {q: IMA long context, text: '(illegal (memory|address)|overflow).*(long|large|million)|(long|large).*(illegal (memory|address)|overflow)'}
  - {q: SWA fp8 kv, title: 'FP8.*sliding|Sliding.*FP8'}
  - {q: GDN spec decode, title: 'GDN.*speculative'}
  - {q: FA3 vs cudnn, title: 'cuDNN'}
  - {q: TPOT regression, text: 'TPOT|inter.token|per.token latency|time per output token|\bITL\b|time per token'}
  - {q: cudagraph launch overhead, title: "past Triton's JIT", articles: [kernel-problem, measuring]}
  - {q: wgmma decode attn, title: 'can use wgmma|keys as rows'}
  - {q: MLA hang, title: 'CUTLASS MLA'}
  - {q: TP8 deepgemm moe slower, title: 'DeepGEMM for block-FP8 experts'}
  - {q: int4 dequant slower than cublas, title: 'dequantise-and-GEMM|after AWQ dequant'}
  - {q: ue8m0 accuracy, title: 'E8M0'}
  - {q: allreduce race, title: 'no barrier at its end|before peers finish|Early PDL completion'}
  - {q: torch.compile already fuses it, title: "Gemma's RMSNorm|Hand-written CUDA FP8 quant|under Inductor"}
  - {q: i32 index overflow, title: '32.bit|int32|64 bits'}
  - {q: gemv small M, title: 'Skinny|small-M|GEMV', articles: [gemm]}
  - {q: mrope, title: 'mRoPE', articles: [rope]}
  - {q: NVFP4, text: 'NVFP4|MXFP4|\bFP4', articles: [blackwell, block-scaling, quantisation]}
  - {q: batch invariance rmsnorm, title: "RMSNorm's block size"}
  - {q: rocm rope slower, title: "AITER's Triton RoPE"}
  - {q: gumbel precision, title: 'Gumbel'}
  - {q: smem cache rmsnorm row, title: 'Caching the row in shared memory'}
  - {q: machete, text: 'Machete', articles: [weight-only-gemm]}

held_back:
  - {q: programmatic dependent launch race, title: 'PDL'}
  - {q: griddepcontrol, text: 'PDL|launched early|early launch|dependent launch', articles: [triton-patterns]}
  - {q: batch size 1 regression attention, title: 'one program per request'}
  - {q: TMA alignment, title: 'TMA-aligned', articles: [hopper, cuda-patterns]}
  - {q: AWQ slower, title: 'AWQ|dequantise-and-GEMM'}
  - {q: GPTQ moe, title: 'AutoGPTQ'}
  - {q: ITL got worse, text: 'TPOT|inter.token|per.token latency|time per output token|\bITL\b|time per token'}
  - {q: flashdecoding num_splits, title: 'split-KV|KV splits|split and grouped'}
  - {q: silu_and_mul_quant overflow, title: 'int32 offsets in the fused SiLU'}
  - {q: mamba conv1d oob, title: 'causal_conv1d|convolution'}
  - {q: atomics nondeterminism splitk, title: 'atomic'}
  - {q: rope + kv write fusion, title: 'RoPE.*cache'}
  - {q: lm head fp32 logits, title: "Upcasting the LM head"}
  - {q: dsv3 router bias dtype, title: "correction bias"}
  - {q: gsm8k drop fp8 attn, title: 'Accumulating FP8 attention|keeps K and V in FP8'}
  - {q: multi-stream overlap kv cache, title: 'on two streams'}
