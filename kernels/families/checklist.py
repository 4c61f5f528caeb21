"""Checklist points that several operators share."""

from kernels.spec import ChecklistPoint

UNUSED_CACHE = ChecklistPoint(
    key="unused_cache",
    question="shapes",
    text="Cache past a sequence's length, and table entries of -1, cannot reach the result, even as NaN.",
    rungs=("boundaries", "numerics"),
    article="attention#how-it-goes-silently-wrong",
)
EMPTY_EXPERTS = ChecklistPoint(
    key="empty_experts",
    question="shapes",
    text="Experts with no rows, and one expert with all of them, are right.",
    rungs=("boundaries",),
    article="moe#how-it-goes-silently-wrong",
)
EPS = ChecklistPoint(
    key="eps",
    question="semantics",
    text="The given eps is added inside the root, and the squares are summed in fp32.",
    rungs=("numerics",),
    article="rms-norm#how-it-goes-silently-wrong",
)
PAIRING = ChecklistPoint(
    key="pairing",
    question="semantics",
    text="It pairs elements as the model does, and takes each token's angle from its position, not its row.",
    rungs=("parity",),
    article="rope#where-models-differ",
)
GATE = ChecklistPoint(
    key="gate",
    question="semantics",
    text="SiLU is applied to the gate and not to up, and large values of either sign give no NaN.",
    rungs=("parity", "numerics"),
    article="silu-mul#how-it-goes-silently-wrong",
)
SOFTMAX = ChecklistPoint(
    key="softmax",
    question="semantics",
    text="Softmax subtracts a running maximum, and each query head reads the KV head of its group.",
    rungs=("parity", "numerics"),
    article="attention#how-it-goes-silently-wrong",
)
CAUSAL = ChecklistPoint(
    key="causal",
    question="semantics",
    text="The causal mask is aligned bottom right, and no sequence sees another.",
    rungs=("parity", "boundaries"),
    article="attention#how-it-goes-silently-wrong",
)
ACCUMULATION = ChecklistPoint(
    key="accumulation",
    question="semantics",
    text="Products accumulate in fp32, and the tail of the inner dimension is masked.",
    rungs=("numerics", "boundaries"),
    article="gemm#how-it-goes-silently-wrong",
)
TIES = ChecklistPoint(
    key="ties",
    question="semantics",
    text="Ties and -inf give valid, distinct indices.",
    rungs=("numerics",),
    article="#how-it-goes-silently-wrong",
)
GROUPS = ChecklistPoint(
    key="groups",
    question="semantics",
    text="Each group and block has its own scale, read in the layout that it is given, and zeros give no NaN.",
    rungs=("boundaries", "numerics"),
    article="block-scaling#how-it-goes-silently-wrong",
)
RANKS = ChecklistPoint(
    key="ranks",
    question="semantics",
    text="No rank reads a buffer before its peer has written it, or reuses one that a peer still reads.",
    rungs=("determinism",),
    article="collectives#how-it-goes-silently-wrong",
)
