from collections.abc import Iterator

from kernels.spec import Axis, Shape, Spec
from kernels.targets import Step, Target


def _step(target: Target, step: Step) -> Iterator[Shape]:
    model = target.model
    if model.experts:
        scalars = {"k": model.experts_per_token, "renormalize": model.renormalizes}
        yield Shape("router", {"tokens": step.tokens, "experts": model.experts}, model.layers, scalars)


SPEC = Spec(
    name="moe_router",
    title="MoE router",
    summary="Chooses each token's experts, and their weights.",
    signature="moe_router(logits[T, E], k, renormalize) -> (weights[T, k] f32, experts[T, k] i64)",
    formula="Softmax over all experts, then the top k in any order. With renormalize, the k weights sum to 1. "
    "In vLLM a padding row may hold NaN, and still needs k valid experts",
    aliases=("topk_softmax",),
    axes={"tokens": Axis(4, 2**16, 32, 4), "experts": Axis(20, 512, 512, 128)},
    reduced="experts",
    several_tiles={"tokens": 19, "experts": 160},
    arguments=("logits", "k", "renormalize"),
    tensors={"logits": ("tokens", "experts")},
    scalars={"k": (3, 1, 8), "renormalize": (False, True)},
    at_most={"k": "experts"},
    outputs=("weights", "experts"),
    mutable=("logits",),
    elements=lambda dims: dims["tokens"] * dims["experts"],
    flops=lambda dims: 4 * dims["tokens"] * dims["experts"],
    step=_step,
)
