from kernels.families.projection_spec import projection

SPEC = projection(
    "lm_head",
    "LM head",
    "Gives the logits of each request's last token.",
    depth="hidden",
    width="vocab",
    call=lambda target, step: (step.requests, target.model.hidden, target.model.vocab // target.tensor_parallel, 1),
)
