from kernels.families import checklist
from kernels.size_domain import MOST_LOGIT_ROWS, MOST_VOCAB, PEAKS_LAST, SizeDomain
from kernels.spec import Axis, NamePattern, Seat, Shape, Spec
from kernels.targets import TOP_K, TRANSFORMERS

VOCAB = Axis(300, 2**17, 2**13, 2**13, most=MOST_VOCAB)

SPEC = Spec(
    name="topk",
    title="Top-k",
    summary="The k largest logits of each row and their indices, largest first.",
    signature="topk(logits[T, V], k) -> (values[T, k], indices[T, k] i64)",
    formula="Descending, with ties in any order. Logits may be -inf",
    reference_source=("bounds", "families.logits.index_bounds"),
    aliases=("top-k", "top k"),
    axes={"tokens": Axis(3, 2**10, 16, 2, most=MOST_LOGIT_ROWS), "vocab": VOCAB},
    reduced="vocab",
    several_tiles={"tokens": 5, "vocab": 5003},
    size_domain=SizeDomain(
        outputs=(("tokens",), ("tokens",)),
        counts={"k": 2048},  # The keys that sparse attention keeps.
        interpreted={"k": 130},
        values={"vocab": PEAKS_LAST},
        repeated=("tokens",),
    ),
    arguments=("logits", "k"),
    tensors={"logits": ("tokens", "vocab")},
    scalars={"k": (5, 1, 8, 50)},
    at_most={"k": "vocab"},
    outputs=("values", "indices"),
    mutable=("logits",),
    elements=lambda dims: dims["tokens"] * dims["vocab"],
    flops=lambda dims: dims["tokens"] * dims["vocab"],
    step=lambda target, step: [
        Shape("before sampling", {"tokens": step.requests, "vocab": target.model.vocab}, 1, {"k": TOP_K})
    ],
    instead="sampling",
    seats={
        TRANSFORMERS: Seat(
            "the sampler of continuous batching. generate() applies the caller's logits processors instead"
        )
    },
    kernel_names=NamePattern(r"top_?k", order=210),
    checklist=(checklist.TIES,),
)
