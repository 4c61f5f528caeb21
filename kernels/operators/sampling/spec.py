from kernels.operators.topk.spec import VOCAB
from kernels.size_domain import MOST_LOGIT_ROWS, PEAKS_LAST, SizeDomain
from kernels.spec import Axis, ChecklistPoint, NamePattern, Seat, Shape, Spec
from kernels.targets import TRANSFORMERS, VLLM

SPEC = Spec(
    name="sampling",
    title="Sampling",
    summary="Draws each request's next token, with its own temperature, top-k and top-p.",
    signature="sampling(logits[T, V], temperature[T] f32, top_k[T] i32, top_p[T] f32, uniform[T] f32) -> tokens[T] i64",
    formula="Keep the top_k (1 to V) of logits / temperature, renormalise, keep the fewest that reach top_p, and draw. "
    "Temperature 0 is greedy",
    reference_source=(
        "bounds",
        "_probabilities",
        "_distribution_bounds",
        "_is_one_row",
        "_MASS_ERROR",
        "_SAME_PROBABILITY",
        "_FEWEST_DRAWS",
        "_ENOUGH_DRAWS",
        "_STANDARD_ERRORS",
        "families.logits.index_bounds",
    ),
    aliases=("nucleus", "top-p", "sampler", "nucleus sampling"),
    axes={"tokens": Axis(3, 2**10, 8, 4, most=MOST_LOGIT_ROWS), "vocab": VOCAB},
    reduced="vocab",
    several_tiles={"tokens": 5, "vocab": 5003},
    size_domain=SizeDomain(
        outputs=(("tokens",),),
        bookkeeping=dict.fromkeys(("temperature", "top_k", "top_p", "uniform"), ("tokens",)),
        values={"vocab": PEAKS_LAST},
        repeated=("tokens",),
    ),
    arguments=("logits", "temperature", "top_k", "top_p", "uniform"),
    tensors={"logits": ("tokens", "vocab")},
    outputs=("tokens",),
    mutable=("logits",),
    fuses=("topk",),
    elements=lambda dims: dims["tokens"] * dims["vocab"],
    flops=lambda dims: 4 * dims["tokens"] * dims["vocab"],
    step=lambda target, step: [Shape("after the LM head", {"tokens": step.requests, "vocab": target.model.vocab}, 1)],
    seats={
        TRANSFORMERS: Seat(
            "the sampler of continuous batching. generate() applies the caller's logits processors instead"
        ),
        VLLM: Seat(),
    },
    kernel_names=NamePattern(r"sampling|top_?k_?top_?p|top[kp]renorm|topkmask|multinomial|gumbel", order=200),
    scope_names=NamePattern(
        r"^nn\.module: (topktopp)?sampler_|^gpu_model_runner: sample$|/sample/sampler\.py\(\d+\): __call__$", order=90
    ),
    checklist=(
        ChecklistPoint(
            key="filters",
            question="semantics",
            text="Top-k comes before top-p, and a temperature of 0 is greedy.",
            rungs=("parity", "numerics"),
            article="sampling#how-it-is-judged",
        ),
    ),
)
