from collections.abc import Iterator
from dataclasses import replace

from kernels.families import checklist
from kernels.size_domain import by_token
from kernels.spec import TOKENS, WIDTH, NamePattern, Seat, Shape, Spec
from kernels.targets import TRANSFORMERS, VLLM, Step, Target


def _step(target: Target, step: Step) -> Iterator[Shape]:
    model = target.model
    scalars = {"eps": model.eps}
    # Before attention and before the MLP in each layer, and once before the LM head.
    yield Shape("hidden norm", {"tokens": step.tokens, "hidden": model.hidden}, 2 * model.layers + 1, scalars)
    if model.has_qk_norm:
        for seat, heads in (("query norm", model.q_heads), ("key norm", model.kv_heads)):
            yield Shape(seat, {"tokens": step.tokens * heads, "hidden": model.head_dim}, model.layers, scalars)


SPEC = Spec(
    name="rms_norm",
    title="RMSNorm",
    summary="Scales each row to unit root mean square, then by a learnt weight.",
    signature="rms_norm(x[..., H], weight[H], eps) -> y",
    formula="y = x * rsqrt(mean(x²) + eps) * weight",
    reference_source=("families.norm.reference",),
    aliases=(
        "rmsnorm",
        "rms norm",
        "rms-norm",
        "root mean square norm",
        "root mean square normalization",
        "root mean square normalisation",
        "rms layernorm",
        "rms normalization",
        "rms normalisation",
    ),
    families=("norm",),
    # The norms of queries and keys have a row for each head.
    axes={"tokens": replace(TOKENS, most=2**24), "hidden": WIDTH},
    reduced="hidden",
    several_tiles={"tokens": 37, "hidden": 1100},
    any_rank=True,
    size_domain=by_token(("tokens", "hidden")),
    arguments=("x", "weight", "eps"),
    tensors={"x": ("tokens", "hidden"), "weight": ("hidden",)},
    scalars={"eps": (1e-6, 0.5)},
    mutable=("x",),
    variants=("one_plus_weight",),
    elements=lambda dims: (2 * dims["tokens"] + 1) * dims["hidden"],
    flops=lambda dims: 4 * dims["tokens"] * dims["hidden"],
    step=_step,
    seats={TRANSFORMERS: Seat("every RMSNorm that no fusion takes"), VLLM: Seat(sites=("rms_norm",), in_place=("x",))},
    kernel_names=NamePattern(r"rms_?norm|rms_layernorm", order=80),
    scope_names=NamePattern(r"^nn\.module: \w*rmsnorm|::\w*rms_?norm", order=30),
    checklist=(checklist.EPS,),
)
