- title: A full sort as the top-k path for some shapes
  link: https://github.com/pytorch/pytorch/pull/74267
  project: PyTorch
  date: 2022-03-15
  outcome: reverted
  operator: topk
  hardware: RTX 3090
  hypothesis: >-
    torch.topk on CUDA had a path that sorted the whole row, alongside its single-block and multi-block radix selection.
  cause: slower
  conclusion: >-
    Once the gather step also ran on several blocks, the better of the two radix kernels always beat the sort in the
    benchmark. The thread concludes that the sort path is no longer needed.
  retry_when: >-
    The only selection kernel at hand gathers each long row in a single block.

- title: torch.topk without a separate kernel for the global histogram
  link: https://github.com/pytorch/pytorch/pull/164459
  project: PyTorch
  date: 2025-10-02
  outcome: reverted
  operator: topk
  hardware: H20
  dtype: float32
  hypothesis: >-
    From PyTorch 2.7, after pull request 145536, torch.topk computed its global histogram and cumulative sum without a
    kernel of their own.
  figures: >-
    The top 100 of one row of 100 million took 17.4 ms in 2.8 against 3.56 ms in 2.6, and 2.54 ms with the fix. For 512
    rows of 128,000, all three took about 1.33 ms.
  cause: guard
  conclusion: >-
    Redundant memory accesses made very long rows many times slower, and this change moves the work into a dedicated
    kernel. Rows the size of a vocabulary were not affected either way.
  retry_when: >-
    Rows are no longer than about a million elements, where the loss was small.

- title: Filtered top-k with a fixed candidate buffer in shared memory
  link: https://github.com/flashinfer-ai/flashinfer/pull/2605
  project: FlashInfer
  date: 2026-02-20
  outcome: wrong
  operator: topk
  hypothesis: >-
    FilteredTopK refines only the elements in the threshold bin, which it keeps in a buffer of fixed size.
  figures: >-
    The buffer holds 16K candidates.
  cause: wrong
  conclusion: >-
    Long rows with many ties overflowed the buffer, and the kernel carried on with a truncated set and returned wrong
    results. It now detects the overflow and falls back to a scan of the whole row.
  retry_when: >-
    An overflow falls back to an exact path, and tests include long rows with many ties.

- title: Resetting a software grid barrier from the leading CTA in radix top-k
  link: https://github.com/flashinfer-ai/flashinfer/pull/3615
  project: FlashInfer
  date: 2026-06-12
  outcome: wrong
  operator: topk
  also: [sampling]
  hardware: RTX 5090
  hypothesis: >-
    The multi-CTA radix top-k kernels synchronise through a counter in global memory, which the leading CTA zeroed at
    the end of the kernel.
  cause: nondeterministic
  conclusion: >-
    A delayed peer could read the counter after the reset and spin for ever, which hung the sampler on SM120 and SM121.
    The last CTA to leave now does the reset. A cooperative launch was also tried and dropped, because it changed launch
    behaviour on every architecture and probably broke tests on other GPUs.
  retry_when: >-
    The reset happens only after every CTA has left the barrier.
