from kernels.families.projection_spec import projection, unquantised_layers

SPEC = projection(
    "qkv_projection",
    "QKV projection",
    "One matrix product gives a token's queries, keys and values.",
    depth="hidden",
    width="out_features",
    call=lambda target, step: (
        step.tokens,
        target.model.hidden,
        (target.model.q_heads + 2 * target.model.kv_heads) * target.model.head_dim,
        unquantised_layers(target),
    ),
)
