# Case, spaces, hyphens, underscores and a plural make no difference: "rms norm" covers RMSNorm and rms_norms.
# An operator's name, title and aliases come from its spec. Changing this file rebuilds the index at the next start.

# Spellings of one thing.
synonyms:
  rms_norm: [root mean square norm, root mean square normalization, root mean square normalisation, rms layernorm, rms normalization, rms normalisation]
  add_rms_norm: [residual rms norm, fused add norm, add norm, residual norm]
  qk_norm: [q norm, k norm, query key norm]
  rope: [rotary position embedding, rotary positional embedding, rotary position encoding, rotary emb, rotary pos emb, apply rotary, rotate half]
  silu_mul: [act and mul, gated activation, swish glu]
  kv_cache_append: [reshape and cache flash, kv append, kv write, kv cache write, kv cache update, cache append, store kv cache, append paged kv cache, set kv buffer]
  attention_decode: [paged attn, decode attn, flash decode, paged decode]
  attention_prefill: [flash attn, prefill attn, fa2, fa3, fmha, context attention]
  qkv_projection: [qkv proj, qkv gemm]
  output_projection: [o proj, out proj]
  lm_head: [logits projection, vocab projection, unembedding, language model head]
  gated_mlp: [mlp, ffn, feed forward, gate up proj, down proj]
  sampling: [sampler, nucleus sampling]
  moe_router: [moe gating, moe routing, expert routing, topk gating]
  moe_grouped_gemm: [group gemm, grouped matmul, expert gemm]
  quantize_fp8: [fp8 quantization, quantise fp8, scaled fp8 quant, per token quant]
  h100: [hopper, sm90, sm90a, gh100, h100x4]
  a100: [ampere, sm80]
  ada: [ada lovelace, sm89, l40]
  b200: [blackwell, sm100, sm100a, gb200]
  mi300: [mi300x, gfx942, cdna3]
  cpu: [x86 64, aarch64]
  bfloat16: [bf16]
  float16: [fp16, f16, half precision]
  float32: [fp32, f32, single precision]
  fp8: [float8, e4m3, e4m3fn, e5m2]
  int32: [32 bit, i32]
  int64: [64 bit, i64]
  gemm: [matmul, matrix multiply, matrix multiplication, matrix product]
  moe: [mixture of experts]
  kv_cache: [key value cache, paged cache]
  attention: [attn, sdpa]
  norm: [normalisation, normalization, normalise, normalize]
  quantisation: [quantization, quantise, quantize, quantised, quantized, quant]
  vectorised: [vectorized, vectorise, vectorize, vectorisation, vectorization]
  fusion: [fuse, fused, fusing]
  epsilon: [eps]
  cuda_graph: [graph replay, graph capture]
  shared_memory: [smem]
  gqa: [grouped query attention]
  tensor_parallel: [tensor parallelism, tp]
  determinism: [deterministic, nondeterministic, non deterministic, nondeterminism, bit identical, reproducible]
  out_of_bounds: [oob]
  end_to_end: [e2e]
  first_token: [ttft, time to first token]
  microbenchmark: [microbench]
  faster: [fast, speedup, quick, quicker]
  slower: [slow, slowdown, regression, regressed]
  server: [serving, served]
  wrong: [incorrect, garbage, gibberish, nonsense, corrupt, corrupted, corruption, mismatch]

# A document about one of these operators is also found by the name of the family.
families:
  gemm: [qkv_projection, output_projection, lm_head, gated_mlp, moe_grouped_gemm]
  attention: [attention_decode, attention_prefill]
  rms_norm: [add_rms_norm, qk_norm, qk_norm_rope]
  norm: [rms_norm, add_rms_norm, qk_norm, qk_norm_rope]
  rope: [qk_norm_rope]
  moe: [moe_router, moe_grouped_gemm, moe_layer]
  kv_cache: [kv_cache_append]
  quantisation: [quantize_fp8]
  collective: [all_reduce, all_gather, reduce_scatter]

# A question with one of these asks for past attempts, so rejections come first.
attempt_words: [anyone, anybody, someone, somebody, tried, attempted, rejected]

# These are left out of a query, unless it quotes them.
stop_words: >-
  a about after again all also am an and any anyone anybody are as at be because been before being but by can cannot
  could did didn do does doesn don ever for from get gets getting give gives got had has have here how i if in into is
  isn it its just me my no nor not of on only or our s should so some somebody someone still such t than that the their
  them then there these they this those to too tried try trying us use used using very was we were what when where which
  while who why will with would yet you your
