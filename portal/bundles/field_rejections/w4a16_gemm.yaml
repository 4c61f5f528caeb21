- title: A first fused dequantise-and-GEMM kernel in place of cuBLAS
  link: https://github.com/ggml-org/llama.cpp/pull/2043
  project: llama.cpp
  date: 2023-06-28
  outcome: closed
  operator: w4a16_gemm
  hardware: RTX 3090
  hypothesis: >-
    Dequantising inside the matrix product removes the temporary fp32 copy of the weight that cuBLAS needs, and so frees
    memory for more layers.
  figures: >-
    For a 33B q5_1 model, prompt processing fell from 131 to 61 tokens/s. Saving about 600 MiB or more let 58 layers fit
    on the GPU instead of 55, and generation rose from 7.86 to 9.90 tokens/s.
  cause: slower
  conclusion: >-
    The hand-written product was far behind cuBLAS in prompt processing, a loss that stands out most when memory is
    plentiful. This version was not merged.
  retry_when: >-
    The fused kernel's own GEMM comes close to cuBLAS at prefill sizes.

- title: Calling cuBLAS directly after AWQ dequantisation, not torch.matmul
  link: https://github.com/vllm-project/vllm/pull/2929
  project: vLLM
  date: 2024-02-20
  outcome: closed
  operator: w4a16_gemm
  dtype: int4
  hypothesis: >-
    For long inputs AWQ dequantises the weight and then calls torch.matmul. The change called cuBLAS from the extension
    instead.
  figures: >-
    Throughput was 0.49x of main at 1024 input tokens (4.23 against 8.61 requests/s), 0.60x at 256, and level only at 32
    in and 32 out.
  cause: slower
  conclusion: >-
    The direct call was much slower, and equally so when added to the original dequantise kernel, which rules out the
    accompanying refactoring. A reviewer suggested that torch.matmul picks a better backend.
  retry_when: >-
    A profile shows that the direct call gets a GEMM kernel as good as the one torch.matmul gets.

- title: Marlin's global reduction of partial sums in fp16
  link: https://github.com/vllm-project/vllm/pull/6795
  project: vLLM
  date: 2024-07-25
  outcome: wrong
  operator: w4a16_gemm
  hardware: A100
  model: Llama 3 8B
  dtype: int4
  hypothesis: >-
    The GPTQ and AWQ Marlin kernel added up its thread blocks' partial results in the fp16 output buffer, with no
    scratch memory.
  figures: >-
    Moving the reduction to fp32 cost at most 5% end to end for Llama 3 8B, and nothing for the 70B model.
  cause: in_the_model
  conclusion: >-
    The half-precision reduction was too coarse and lay behind two bug reports. It was replaced by a reduction in a
    temporary fp32 buffer, sized by the batch.
  retry_when: >-
    An evaluation of the served model shows that half-precision partial sums do no harm.

- title: A modified Marlin int4 kernel with scales and zero points
  link: https://github.com/huggingface/optimum-quanto/pull/315
  project: optimum-quanto
  date: 2024-09-20
  outcome: closed
  operator: w4a16_gemm
  dtype: int4
  hypothesis: >-
    A modified Marlin fp16 by int4 kernel was added as an alternative to the AWQ kernel.
  figures: >-
    Errors appeared with more than 32 input rows, from output feature 128 on. Registering the GEMM as a torch custom_op
    added up to 50% latency.
  cause: wrong
  conclusion: >-
    Perplexity rose, and the kernel's outputs turned out to be wrong for larger batches. The author suspected the
    reading of weights, scales and zero points once the work is spread more widely, and closed the change. Pull request
    333 later merged the kernel with the fault known, and AWQ stayed in use.
  retry_when: >-
    The kernel matches a dequantised reference beyond 32 rows and 128 output features.

- title: fp16 block sums of Q8_1 activations in the MMQ kernels
  link: https://github.com/ikawrakow/ik_llama.cpp/pull/1659
  project: ik_llama.cpp
  date: 2026-04-19
  outcome: wrong
  operator: w4a16_gemm
  model: MiniMax-2.7
  dtype: int4
  hypothesis: >-
    The quantised products for Q4_1, Q4_K, Q5_K and similar types quantise the activations to Q8_1 and store each
    block's sum as fp16.
  cause: wrong
  conclusion: >-
    Large activations overflowed the fp16 sum and the model gave NaN on CUDA. The stopgap clamps the scale and the sum
    to 65504; the thread names a bf16 scale with an int16 sum of the quants as the proper cure.
  retry_when: >-
    The block sum is held in a type that cannot overflow.

- title: Scalar prefetch of the next weights in bs=1 decode GEMVs on RDNA4
  link: https://github.com/warpfront/hipfire/pull/505
  project: hipfire
  date: 2026-07-09
  outcome: closed
  operator: w4a16_gemm
  also: [qkv_projection, moe_layer]
  hardware: R9700
  model: Qwen3.6-35B-A3B
  hypothesis: >-
    The S_PREFETCH_DATA instruction was to hide the latency of weight loads in the quantised QKV and MoE GEMVs at bs=1.
  figures: >-
    Decode speed changed by -0.26%, +0.16% and +0.46% for the three kernels, with identical tokens. Occupancy of the
    gate and up kernel fell from 71.6% to 51.0%.
  cause: overlapped
  conclusion: >-
    The loads were not exposed in the first place: at 48% to 72% occupancy, the many concurrent waves already hide their
    latency.
  retry_when: >-
    Counters show a GEMV with too few waves to cover the latency of its weight loads.

- title: Single-pass split-K epilogue with emulated bf16 atomics on RDNA3
  link: https://github.com/vllm-project/vllm/pull/54706
  project: vLLM
  date: 2026-09-01
  outcome: wrong
  operator: w4a16_gemm
  hardware: gfx11
  dtype: int4
  hypothesis: >-
    The W4A16 kernel for gfx11 merged its split-K partial sums with a compare-and-swap loop on bf16, to avoid a second
    pass over the output in a bandwidth-bound kernel.
  figures: >-
    At M=1, 200 calls gave 200 different results.
  cause: nondeterministic
  conclusion: >-
    The partial sums were narrowed to bf16 before they were added, so the order in which blocks won the swap changed the
    answer. The epilogue's author agreed that the saved pass was not worth it. The proposed fix keeps the partial sums
    in fp32 and adds them in a fixed order in a second pass.
  retry_when: >-
    The partial sums stay in fp32 and are added in a fixed order.
