from kernels.families.projection_spec import projection, unquantised_layers
from kernels.spec import Seat
from kernels.targets import TRANSFORMERS, VLLM

SPEC = projection(
    "output_projection",
    "Output projection",
    "Takes the heads' outputs back to the hidden size.",
    aliases=("o proj", "out proj"),
    families=("gemm",),
    depth="in_features",
    width="hidden",
    call=lambda target, step: (
        step.tokens,
        target.model.q_heads * target.model.head_dim,
        target.model.hidden,
        unquantised_layers(target),
    ),
    seats={TRANSFORMERS: Seat("o_proj"), VLLM: Seat(sites=("output_projection",))},
)
