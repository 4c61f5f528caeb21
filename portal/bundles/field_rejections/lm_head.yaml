- title: INT8 cuBLAS GEMM for a vocabulary that is not a multiple of 4
  link: https://github.com/OpenNMT/CTranslate2/pull/1937
  project: CTranslate2
  date: 2025-11-24
  outcome: reverted
  operator: lm_head
  hardware: SM120
  model: Whisper
  dtype: int8
  hypothesis: >-
    The INT8 path ran the vocabulary projection through cublasGemmEx with the vocabulary size unpadded.
  figures: >-
    The multilingual vocabularies have 51865 or 51866 entries.
  cause: wrong
  conclusion: >-
    On SM120 the call failed with CUBLAS_STATUS_NOT_SUPPORTED for some row counts, and was seen to do so only when the
    output width was not divisible by 4. INT8 was switched off for those GPUs, until pull request 1982 padded the
    vocabulary to a multiple of 16.
  retry_when: >-
    The vocabulary is padded to a multiple of 4, or cuBLAS serves such widths on SM120.

- title: Upcasting the LM head's weight and input to fp32 for exact logits
  link: https://github.com/PrimeIntellect-ai/prime-rl/pull/2441
  project: prime-rl
  date: 2026-05-08
  outcome: closed
  operator: lm_head
  dtype: float32
  hypothesis: >-
    Pull request 2438 patched vLLM to cast the hidden states and a cached copy of the LM head's weight to fp32 before
    the GEMM, to get more precise logits.
  figures: >-
    The fp32 copy of the weight takes about 600 MB for a model of the size of Qwen3-30B.
  cause: upkeep
  conclusion: >-
    Casting bf16 operands up adds no precision; the benefit comes from not rounding the output to bf16. The upcast was
    closed, and the linked alternative was merged. It calls torch.mm with out_dtype=float32, which needs no second
    weight and no cache to invalidate when the weights are updated.
  retry_when: >-
    The weights hold more than bf16 precision, or PyTorch is older than 2.10 and lacks out_dtype.
