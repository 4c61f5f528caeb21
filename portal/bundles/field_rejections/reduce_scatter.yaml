- title: Overlapping GEMM and reduce-scatter in one kernel at small shapes
  link: https://github.com/ByteDance-Seed/Triton-distributed/pull/166
  project: Triton-distributed
  date: 2026-04-13
  outcome: reverted
  operator: reduce_scatter
  also: [output_projection]
  hardware: H100
  hypothesis: >-
    The gemm_rs kernel overlaps a persistent GEMM with the reduce-scatter of its output, and was used for every shape.
  figures: >-
    At M=4096, N=4096 and K=8192 on 8 GPUs it took 0.323 ms against 0.167 ms for PyTorch. At M=8192, N=8192 and K=29568
    it won, with 0.855 ms against 1.045 ms.
  cause: guard
  conclusion: >-
    The fixed cost of TMA descriptors, barriers and signals is more than the overlap saves on a small GEMM. Below 100
    GFLOP per GPU the operation now falls back to cuBLAS and NCCL.
  retry_when: >-
    Each GPU's GEMM is above about 100 GFLOP, or the set-up becomes cheaper.
