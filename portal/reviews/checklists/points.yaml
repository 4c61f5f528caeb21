# Raise the version with every change of wording. Keep a point's key only while its meaning stays.
# `only` lists the operators or hardware that get a point. "supplied" is an operator with its author's reference.
# An article of just "#section" is the operator's own.
version: 2
questions:
  - key: runs
    text: Does it run your kernel?
    points:
      - key: own_code
        text: The author's code computes the result. No library call does the work, and no launch is a decoy.
        rungs: [dispatch]
        article: "#a-design-that-works"
      - key: seated
        text: The served model really calls it, and the submission changes nothing else in the model.
        rungs: [integration]
        article: ceiling#reading-a-review
      - key: stream
        text: It launches on the current stream and never waits for the host, so a CUDA graph can hold it.
        only: [gpu]
        rungs: [dispatch, microbenchmark]
        article: ceiling#finding-s
  - key: shapes
    text: Awkward shapes?
    points:
      - key: tails
        text: One token, no tokens, and sizes that are no multiple of its block are right.
        rungs: [boundaries]
        shows: dims
        article: "#how-it-goes-silently-wrong"
      - key: strides
        text: It reads the strides of every layout that it declares, and raises or is right on the others.
        rungs: [boundaries]
        shows: layouts
        article: "#how-it-goes-silently-wrong"
      - key: memory
        text: It writes every output element and nothing else, and its offsets cannot overflow 32 bits.
        rungs: [numerics]
        article: "#how-it-goes-silently-wrong"
      - key: padding_slots
        text: A slot of -1 writes nothing, and no write lands in another request's block.
        only: [kv_cache_append]
        rungs: [boundaries, numerics]
        article: kv-cache#how-it-goes-silently-wrong
      - key: unused_cache
        text: Cache past a sequence's length, and table entries of -1, cannot reach the result, even as NaN.
        only: [attention, attention_decode]
        rungs: [boundaries, numerics]
        article: attention#how-it-goes-silently-wrong
      - key: padding_rows
        text: Empty requests and rows of NaN, which fill a CUDA graph's batch, cannot reach the other rows.
        only: [attention]
        rungs: [boundaries]
        article: attention#in-vllm
      - key: no_expert
        text: An expert id of -1 adds nothing, ids may be int32 or int64, and a row of NaN cannot reach the others.
        only: [moe_layer]
        rungs: [boundaries]
        article: moe#in-vllm
      - key: empty_experts
        text: Experts with no rows, and one expert with all of them, are right.
        only: [moe_grouped_gemm, moe_layer]
        rungs: [boundaries]
        article: moe#how-it-goes-silently-wrong
      - key: architecture
        text: Its instructions, shared memory and block sizes fit every architecture that it declares.
        only: [gpu]
        rungs: [build]
        shows: hardware
        article: "#a-design-that-works"
      - key: vector_width
        text: It assumes no alignment or vector instructions that a runner's CPU may lack.
        only: [cpu]
        rungs: [build, boundaries]
        shows: hardware
        article: "#how-it-goes-silently-wrong"
  - key: semantics
    text: The model's semantics?
    points:
      - key: formula
        text: It computes this model's variant of the operator, and the model's outputs keep fidelity.
        rungs: [parity, integration]
        shows: variants
        article: "#how-it-goes-silently-wrong"
      - key: precision
        text: It keeps enough precision on hard values in every declared dtype, and repeats agree where promised.
        rungs: [numerics, determinism, controls]
        shows: dtypes
        article: "#how-it-goes-silently-wrong"
      - key: eps
        text: The given eps is added inside the root, and the squares are summed in fp32.
        only: [rms_norm, add_rms_norm, qk_norm, qk_norm_rope]
        rungs: [numerics]
        article: rms-norm#how-it-goes-silently-wrong
      - key: residual
        text: The norm is of the sum, and the sum is returned too.
        only: [add_rms_norm]
        rungs: [parity]
        article: rms-norm#fused-forms
      - key: pairing
        text: It pairs elements as the model does, and takes each token's angle from its position, not its row.
        only: [rope, qk_norm_rope]
        rungs: [parity]
        article: rope#where-models-differ
      - key: gate
        text: SiLU is applied to the gate and not to up, and large values of either sign give no NaN.
        only: [silu_mul, gated_mlp]
        rungs: [parity, numerics]
        article: silu-mul#how-it-goes-silently-wrong
      - key: softmax
        text: Softmax subtracts a running maximum, and each query head reads the KV head of its group.
        only: [attention, attention_decode, attention_prefill]
        rungs: [parity, numerics]
        article: attention#how-it-goes-silently-wrong
      - key: causal
        text: The causal mask is aligned bottom right, and no sequence sees another.
        only: [attention, attention_prefill]
        rungs: [parity, boundaries]
        article: attention#how-it-goes-silently-wrong
      - key: accumulation
        text: Products accumulate in fp32, and the tail of the inner dimension is masked.
        only: [qkv_projection, output_projection, lm_head, gated_mlp, moe_grouped_gemm, moe_layer]
        rungs: [numerics, boundaries]
        article: gemm#how-it-goes-silently-wrong
      - key: ties
        text: Ties and -inf give valid, distinct indices.
        only: [topk, moe_router]
        rungs: [numerics]
        article: "#how-it-goes-silently-wrong"
      - key: filters
        text: Top-k comes before top-p, and a temperature of 0 is greedy.
        only: [sampling]
        rungs: [parity, numerics]
        article: sampling#how-it-is-judged
      - key: scale
        text: Each token has its own scale, a row of zeros gives no NaN, and large values saturate.
        only: [quantize_fp8]
        rungs: [numerics]
        article: quantisation#how-it-goes-silently-wrong
      - key: groups
        text: Each group and block has its own scale, read in the layout that it is given, and zeros give no NaN.
        only: [quantize_fp8_groups, block_scaled_gemm]
        rungs: [boundaries, numerics]
        article: block-scaling#how-it-goes-silently-wrong
      - key: ranks
        text: No rank reads a buffer before its peer has written it, or reuses one that a peer still reads.
        only: [all_reduce, all_gather, reduce_scatter]
        rungs: [determinism]
        article: collectives#how-it-goes-silently-wrong
      - key: reference
        text: The author's reference is the operator that the claim is about.
        only: [supplied]
        rungs: [parity]
        article: ceiling#reading-a-review
  - key: fallback
    text: Does the fallback announce itself?
    points:
      - key: announced
        text: Every other path is declared in the envelope and warns when it is taken.
        rungs: [dispatch]
        shows: fallback
        article: "#how-it-goes-silently-wrong"
        may_not_apply: true
      - key: timed_path
        text: The shapes that were timed take the kernel, not the fallback.
        rungs: [manifest]
        article: ceiling#finding-s
        may_not_apply: true
  - key: like
    text: Like compared with like?
    points:
      - key: same_conditions
        text: Head and candidate had the same shapes, dtype, engine and hardware, and were timed as the target runs.
        rungs: [microbenchmark]
        shows: target
        article: ceiling#finding-s
      - key: one_hypothesis
        text: The review tests one hypothesis, and the code changes nothing else.
        shows: hypothesis
        article: ceiling#reading-a-review
  - key: faster
    text: Is the serving system faster?
    points:
      - key: margin
        text: The gain's whole interval clears the margin, the bars hold, and no guard workload regresses.
        rungs: [serving]
        shows: margin
        article: ceiling#reading-a-review
      - key: explained
        text: The measured share and speedup account for the gain, and no attempt tells another story.
        shows: explanation
        article: ceiling#finding-f
