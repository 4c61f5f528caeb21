# Raise the version with every change of wording. Keep a point's key only while its meaning stays.
# `only` lists the hardware that gets a point, or "supplied" for an operator with its author's reference.
# `- operator` stands for the points that the operator's spec adds to that question.
# An article of just "#section" is the operator's own.
version: 3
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
        text: It reads the strides of every layout that it declares.
        rungs: [boundaries]
        shows: layouts
        article: "#how-it-goes-silently-wrong"
      - key: memory
        text: It writes every output element and nothing else, and its offsets cannot overflow 32 bits.
        rungs: [numerics]
        article: "#how-it-goes-silently-wrong"
      - operator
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
      - operator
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
