from collections.abc import Iterator

from kernels.families import checklist
from kernels.size_domain import MOST_EXPERTS, MOST_HIDDEN, MOST_TOKENS, SizeDomain
from kernels.spec import Axis, ChecklistPoint, Dims, NamePattern, Seat, Shape, Spec
from kernels.targets import VLLM, Step, Target


def _step(target: Target, step: Step) -> Iterator[Shape]:
    """Yield the call, unless vLLM quantises the experts, as for an FP8 model, or repacks them, as on a CPU."""
    model = target.model
    if model.experts and target.hardware.is_gpu and not target.fp8_activations:
        sizes = (step.tokens, model.experts, model.experts_per_token, model.hidden, model.intermediate)
        yield Shape("experts", dict(zip(SPEC.dims, sizes, strict=True)), model.layers)


def _elements(dims: Dims) -> int:
    read = min(dims["tokens"] * dims["top_k"], dims["experts"])
    return (2 * dims["tokens"] + 3 * read * dims["intermediate"]) * dims["hidden"]


def _served_work(dims: Dims, request_tokens: int) -> tuple[int, int]:
    """Count the work as served, where tokens that choose at random leave some experts unread."""
    read = int(dims["experts"] * (1 - (1 - dims["top_k"] / dims["experts"]) ** dims["tokens"]))
    return _elements({**dims, "experts": read}), SPEC.flops(dims)


SPEC: Spec = Spec(
    name="moe_layer",
    title="MoE layer",
    summary="Sends each token through its experts' SwiGLU MLPs, and adds up the results by their weights.",
    signature="moe_layer(x[T, H], w_gate_up[E, 2·I, H], w_down[E, H, I], weights[T, k] f32, "
    "expert_ids[T, k] i32 or i64) -> y[T, H]",
    formula="y = Σ weights · gated_mlp(x, gate, up, down) over a token's experts, where gate is the first half of "
    "w_gate_up[expert]. An id of -1 adds nothing. A row of x that is NaN is padding: its ids may repeat, and its y may "
    "be anything",
    reference_source=(
        "reference",
        "_exact",
        "operators.gated_mlp.contract.reference",
        "families.matmul.reference",
        "operators.silu_mul.contract.reference",
    ),
    aliases=("fused_experts", "expert layer"),
    families=("moe",),
    axes={
        "tokens": Axis(5, 2**12, 64, 4, most=MOST_TOKENS),
        "experts": Axis(4, 256, 16, 8, most=MOST_EXPERTS),
        "top_k": Axis(2, 16, 4, 2, most=32),
        "hidden": Axis(40, 2**13, 512, 192, most=MOST_HIDDEN),
        "intermediate": Axis(72, 2**13, 512, 160, most=MOST_HIDDEN),
    },
    reduced="intermediate",
    several_tiles={"tokens": 37, "experts": 3, "hidden": 139, "intermediate": 201},
    size_domain=SizeDomain(
        outputs=(("tokens", "hidden"),),
        bookkeeping=dict.fromkeys(("weights", "expert_ids"), ("tokens",)),
        derived={"gate_and_up": ("intermediate", 2)},
        workspaces={("tokens", "top_k", "hidden"): 1, ("tokens", "top_k", "intermediate"): 1},
        within={"top_k": "experts"},
        interpreted={"experts": MOST_EXPERTS // 2, "top_k": 32},
        also_reduced=("hidden",),
        repeated=("tokens",),
        spread=("experts",),
        indices={"expert_ids": ("experts",)},
    ),
    arguments=("x", "w_gate_up", "w_down", "weights", "expert_ids"),
    tensors={
        "x": ("tokens", "hidden"),
        "w_gate_up": ("experts", "gate_and_up", "hidden"),
        "w_down": ("experts", "hidden", "intermediate"),
    },
    cold=("w_gate_up", "w_down"),
    elements=_elements,
    flops=lambda dims: 6 * dims["tokens"] * dims["top_k"] * dims["hidden"] * dims["intermediate"],
    served_work=_served_work,
    step=_step,
    instead="moe_grouped_gemm",
    seats={VLLM: Seat()},
    kernel_names=NamePattern(r"moe_layer|fused_experts", order=160),
    scope_names=NamePattern(r"::\w*fused_experts|: fused_experts(_impl)?$", order=110),
    checklist=(
        ChecklistPoint(
            key="no_expert",
            question="shapes",
            text="An expert id of -1 adds nothing, ids may be int32 or int64, "
            "and a row of NaN cannot reach the others.",
            rungs=("boundaries",),
            article="moe#in-vllm",
        ),
        checklist.EMPTY_EXPERTS,
        checklist.ACCUMULATION,
    ),
    name_was_free=True,
)
