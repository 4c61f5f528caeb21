from kernels.families.projection_spec import projection, unquantised_layers

SPEC = projection(
    "output_projection",
    "Output projection",
    "Takes the heads' outputs back to the hidden size.",
    depth="in_features",
    width="hidden",
    call=lambda target, step: (
        step.tokens,
        target.model.q_heads * target.model.head_dim,
        target.model.hidden,
        unquantised_layers(target),
    ),
)
