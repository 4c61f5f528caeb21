from collections.abc import Iterator

from kernels.families import checklist, experts_spec
from kernels.layers import Experts
from kernels.size_domain import MOST_EXPERTS, MOST_TOKENS, PEAKS_LAST, SizeDomain
from kernels.spec import Axis, NamePattern, Seat, Shape, Spec
from kernels.targets import TRANSFORMERS, VLLM, Step, Target


def _step(target: Target, step: Step) -> Iterator[Shape]:
    for experts, layers in target.model.count(Experts).items():
        is_plain = experts.scoring == "softmax" and experts.top_groups == experts.groups and experts.scale == 1
        if is_plain and experts_spec.calls_a_router(target):
            scalars = {"k": experts.per_token, "renormalize": experts.renormalizes}
            yield Shape("router", {"tokens": step.tokens, "experts": experts.count}, layers, scalars)


SPEC = Spec(
    name="moe_router",
    title="MoE router",
    summary="Chooses each token's experts, and their weights.",
    signature="moe_router(logits[T, E], k, renormalize) -> (weights[T, k] f32, experts[T, k] i64)",
    formula="Softmax over all experts, then the top k in any order. With renormalize, the k weights sum to 1. "
    "In vLLM a padding row may hold NaN, and still needs k valid experts",
    reference_source=("bounds", "families.logits.index_bounds"),
    aliases=("topk_softmax", "moe gating", "moe routing", "expert routing", "topk gating"),
    families=("moe",),
    axes={"tokens": Axis(4, 2**16, 32, 4, most=MOST_TOKENS), "experts": Axis(20, 512, 512, 128, most=MOST_EXPERTS)},
    reduced="experts",
    several_tiles={"tokens": 19, "experts": 160},
    size_domain=SizeDomain(
        outputs=(("tokens",), ("tokens",)),
        counts={"k": 128},
        interpreted={"k": 128, "experts": MOST_EXPERTS},
        values={"experts": PEAKS_LAST},
        repeated=("tokens",),
    ),
    arguments=("logits", "k", "renormalize"),
    tensors={"logits": ("tokens", "experts")},
    scalars={"k": (3, 1, 8), "renormalize": (False, True)},
    at_most={"k": "experts"},
    outputs=("weights", "experts"),
    mutable=("logits",),
    elements=lambda dims: dims["tokens"] * dims["experts"],
    flops=lambda dims: 4 * dims["tokens"] * dims["experts"],
    step=_step,
    instead="moe_grouped_router",
    seats={TRANSFORMERS: Seat("the choice of experts"), VLLM: Seat(is_padded=True)},
    kernel_names=NamePattern(r"topk_?gating|topk_?softmax|moe_?(topk|softmax|router)|^_topk_forward", order=150),
    checklist=(checklist.TIES,),
)
