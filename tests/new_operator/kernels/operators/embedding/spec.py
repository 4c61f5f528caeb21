from kernels.size_domain import MOST_VOCAB, SizeDomain
from kernels.spec import TOKENS, WIDTH, Axis, ChecklistPoint, NamePattern, Seat, Shape, Spec
from kernels.targets import TRANSFORMERS, VLLM

SPEC = Spec(
    name="embedding",
    title="Embedding",
    summary="Looks up each token's row of the table.",
    signature="embedding(ids[T] i64, weight[V, H]) -> y[T, H]",
    formula="y[t] = weight[ids[t]]",
    axes={"tokens": TOKENS, "vocab": Axis(50, 2**12, 2**9, 2**7, most=MOST_VOCAB), "hidden": WIDTH},
    reduced="hidden",
    several_tiles={"tokens": 37, "hidden": 1100},
    size_domain=SizeDomain(
        outputs=(("tokens", "hidden"),), repeated=("tokens",), spread=("vocab",), indices={"ids": ("vocab",)}
    ),
    arguments=("ids", "weight"),
    tensors={"ids": ("tokens",), "weight": ("vocab", "hidden")},
    own_dtypes={"ids": "int64"},
    # The planner keeps cases small by `elements`, so that counts the whole table.
    elements=lambda dims: (dims["tokens"] + dims["vocab"]) * dims["hidden"],
    flops=lambda dims: 0,
    served_work=lambda dims, request_tokens: (2 * dims["tokens"] * dims["hidden"], 0),
    step=lambda target, step: [
        Shape("embedding", {"tokens": step.tokens, "vocab": target.model.vocab, "hidden": target.model.hidden}, 1)
    ],
    seats={TRANSFORMERS: Seat("embed_tokens"), VLLM: Seat(sites=("embedding",))},
    kernel_names=NamePattern(r"embedding_lookup"),
    scope_names=NamePattern(r"^aten::embedding$"),
    checklist=(
        ChecklistPoint(key="last_row", question="shapes", text="The table's last row is read.", rungs=("boundaries",)),
    ),
)
