- title: Always loading the next thread's vector when saving the convolution state
  link: https://github.com/vllm-project/vllm/pull/9838
  project: vLLM
  date: 2024-10-30
  outcome: wrong
  operator: causal_conv1d
  hardware: H100
  hypothesis: >-
    The last inputs of a sequence may straddle two threads, so the CUDA forward kernel loaded both threads' vectors from
    shared memory to save the final state.
  cause: wrong
  conclusion: >-
    The second load was made even when nothing was needed from it, and caused an illegal memory access. The author
    believes that an earlier change missed it because it shows only on H100. The fix made the load conditional.
  retry_when: >-
    The neighbouring vector is loaded only when the state really extends into it.

- title: Unsigned 32-bit strides in the CUDA convolution kernels
  link: https://github.com/Dao-AILab/causal-conv1d/pull/114
  project: causal-conv1d
  date: 2026-07-27
  outcome: wrong
  operator: causal_conv1d
  hypothesis: >-
    The CUDA kernels held all strides as uint32_t and added the resulting offset to a 64-bit pointer.
  figures: >-
    Offsets wrap beyond 2^32 elements.
  cause: wrong
  conclusion: >-
    An unsigned offset wraps to a valid place in the same buffer. Long sequences therefore read and overwrite the wrong
    positions with no crash and no NaN. The proposed fix makes the index type int64.
  retry_when: >-
    Offsets are 64-bit, and a test compares values in a tensor of more than 2^32 elements.

- title: 32-bit token offsets in the Triton causal_conv1d prefill kernel
  link: https://github.com/sgl-project/sglang/pull/33665
  project: SGLang
  date: 2026-08-05
  outcome: wrong
  operator: causal_conv1d
  hypothesis: >-
    The kernel reads a channel-last input in place, multiplying the token index by the token stride in 32 bits.
  figures: >-
    With a token stride of 36,864, the limit is about 58,000 tokens in a batch.
  cause: wrong
  conclusion: >-
    For a fused QKV projection the stride is the whole projection width, so one long prefill overflows int32 and reads
    outside the allocation. The state index beside it had already been widened, but the token offsets had not.
  retry_when: >-
    Every product of a token index and a stride is computed in int64.
