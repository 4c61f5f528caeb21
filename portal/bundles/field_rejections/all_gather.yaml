- title: Multimem all-gather of logits in TP groups that span nodes
  link: https://github.com/sgl-project/sglang/pull/29881
  project: SGLang
  date: 2026-07-02
  outcome: reverted
  operator: all_gather
  hardware: H20
  model: GLM-5.2
  hypothesis: >-
    The logits were gathered with a multimem kernel over symmetric memory, as a fast path in place of the ordinary
    tensor-parallel all-gather.
  cause: wrong
  conclusion: >-
    At TP=16 and TP=32 over several hosts, setting up the symmetric memory during CUDA graph capture failed and the
    server never became ready. The fast path is now skipped when the group spans nodes.
  retry_when: >-
    Symmetric memory can be set up across the group's nodes.

- title: Custom all-gather and reduce-scatter that return before peers finish
  link: https://github.com/ROCm/aiter/pull/4082
  project: AITER
  date: 2026-07-05
  outcome: wrong
  operator: all_gather
  also: [reduce_scatter, all_reduce]
  hypothesis: >-
    The custom all-gather, reduce-scatter and one-stage fused all-reduce kernels read directly from their peers' input
    buffers and had no synchronisation at the end.
  cause: wrong
  conclusion: >-
    Under CUDA graphs or overlap the caller could overwrite its input while another rank was still reading it, which
    corrupted the output. Filling the input with NaN straight after the call reproduces this. Each kernel now ends with
    end_sync.
  retry_when: >-
    The input is kept intact until a later synchronisation shows that every rank is done with it.
