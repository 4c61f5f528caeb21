from kernels.families.projection_spec import projection, unquantised_layers
from kernels.spec import NamePattern, Seat
from kernels.targets import TRANSFORMERS, VLLM

SPEC = projection(
    "qkv_projection",
    "QKV projection",
    "One matrix product gives a token's queries, keys and values.",
    aliases=("qkv proj", "qkv gemm"),
    families=("gemm",),
    depth="hidden",
    width="out_features",
    call=lambda target, step: (
        step.tokens,
        target.model.hidden,
        (target.model.q_heads + 2 * target.model.kv_heads) * target.model.head_dim,
        unquantised_layers(target),
    ),
    seats={
        TRANSFORMERS: Seat("q_proj, k_proj and v_proj, whose weights become views of one matrix"),
        VLLM: Seat(sites=("qkv_projection",)),
    },
    scope_names=NamePattern(r"^nn\.module: qkvparallellinear", order=70),
)
