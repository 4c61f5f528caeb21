from collections.abc import Iterator
from dataclasses import replace

from kernels.families import heads_spec as heads
from kernels.operators.attention import spec as plain
from kernels.spec import ChecklistPoint, Shape
from kernels.targets import Step, Target

_SIZES = plain.SPEC.size_domain
_MOST_BLOCK_TOKENS = 2**13
"""Beside recurrent layers, vLLM makes a block as large as a request's state."""


def every_layer(target: Target, step: Step) -> Iterator[Shape]:
    for layer, calls in heads.cached_layers(target).items():
        shape = plain.call(target, step, layer, calls)
        features = {"window": layer.window, "soft_cap": float(layer.soft_cap), "sinks": layer.has_sinks}
        yield replace(shape, scalars={**shape.scalars, **features})


def _step(target: Target, step: Step) -> Iterator[Shape]:
    """Yield the calls of all the layers, if any of them has a feature. Any other model calls `attention`."""
    has_feature = any(layer.window or layer.has_sinks or layer.soft_cap for layer in heads.cached_layers(target))
    if has_feature and not target.has_fp8_cache:
        yield from every_layer(target, step)


SPEC = replace(
    plain.SPEC,
    name="attention_extended",
    title="Attention with a window, sinks and a soft cap",
    summary="Mixed-batch attention over a paged cache, in which each call may have a sliding window, sinks or a cap.",
    signature="attention_extended(q[T, Hq, D], k_cache[B, S, Hkv, D], v_cache, block_table[R, M] i32, "
    "cu_seqlens_q[R + 1] i32, seq_lens[R] i32, scale, window, soft_cap, sinks[Hq] or None) -> o",
    formula="s = soft_cap · tanh(scale · q kᵀ / soft_cap), and o = Σ exp(s) v / (exp(sink) + Σ exp(s)) over a query's "
    "last `window` keys, its own included. A window or a cap of 0 is none. Requests are as in attention, and blocks "
    "before every query's window hold anything",
    reference_source=(
        "reference",
        "operators.attention.contract.mixed",
        "operators.attention.contract._QUERIES_AT_ONCE",
        "families.paged.by_token",
        "families.attention.reference",
    ),
    aliases=(),
    families=("attention",),
    axes={
        **plain.SPEC.axes,
        "tokens": replace(plain.SPEC.axes["tokens"], interpreted=32),
        "block_size": replace(heads.BLOCK_SIZE, most=_MOST_BLOCK_TOKENS),
    },
    size_domain=replace(_SIZES, bookkeeping={**_SIZES.bookkeeping, "sinks": ("q_heads",)}),
    arguments=(*plain.SPEC.arguments, "window", "soft_cap", "sinks"),
    scalars={**plain.SPEC.scalars, "window": (0, 1, 2**20), "soft_cap": (0.0, 0.5)},
    features={"window": 5, "soft_cap": 3.0, "sinks": True},
    variants=(),
    step=_step,
    instead="attention",
    # vLLM runs the same kernels with and without these features, so a name can only tell that it is attention.
    kernel_names=None,
    scope_names=None,
    checklist=(
        *plain.SPEC.checklist,
        ChecklistPoint(
            key="window",
            question="shapes",
            text="Each query has its own window, which counts its own key, and freed blocks cannot reach the result.",
            rungs=("boundaries",),
            article="attention#windows-and-other-features",
        ),
        ChecklistPoint(
            key="sinks_and_cap",
            question="semantics",
            text="Scores are capped after the scale and before the mask. A sink counts once, unscaled and uncapped.",
            rungs=("boundaries", "numerics"),
            article="attention#windows-and-other-features",
        ),
    ),
)
