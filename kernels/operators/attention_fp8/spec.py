from collections.abc import Iterator
from dataclasses import replace

from kernels.operators.attention_extended import spec as extended
from kernels.spec import ChecklistPoint, Dims, Shape
from kernels.targets import Step, Target

SCALES = {"q": "q_scale", "k_cache": "k_scale", "v_cache": "v_scale"}


def _step(target: Target, step: Step) -> Iterator[Shape]:
    if target.has_fp8_cache:
        yield from extended.every_layer(target, step)


def _elements(dims: Dims) -> int:
    """Count the output, and each code as half an element."""
    return (extended.SPEC.elements(dims) + dims["tokens"] * dims["q_heads"] * dims["head_dim"]) // 2


def _served_work(dims: Dims, request_tokens: int) -> tuple[int, int]:
    average = {**dims, "context": min(request_tokens, dims["context"])}
    return _elements(average), extended.SPEC.flops(average)


SPEC = replace(
    extended.SPEC,
    name="attention_fp8",
    title="Attention over an FP8 cache",
    summary="Mixed-batch attention whose queries, keys and values are FP8 codes, with one scale for each of the three.",
    signature="attention_fp8(q[T, Hq, D] e4m3, k_cache[B, S, Hkv, D] e4m3, v_cache, block_table[R, M] i32, "
    "cu_seqlens_q[R + 1] i32, seq_lens[R] i32, scale, window, soft_cap, sinks[Hq] or None, q_scale[1] f32, k_scale, "
    "v_scale, dtype) -> o",
    formula="o = attention_extended(q · q_scale, k_cache · k_scale, v_cache · v_scale, …), in `dtype`",
    reference_source=(
        "reference",
        "operators.attention_extended.contract.reference",
        *extended.SPEC.reference_source[1:],
    ),
    aliases=("fp8 attention", "fp8 kv cache", "quantized kv cache", "kv cache dtype"),
    arguments=(*extended.SPEC.arguments, *SCALES.values(), "dtype"),
    own_dtypes=dict.fromkeys(SCALES, "float8_e4m3fn"),
    elements=_elements,
    flop_rate=2,
    served_work=_served_work,
    counts_only_16_bits=True,
    step=_step,
    checklist=(
        *extended.SPEC.checklist,
        ChecklistPoint(
            key="cache_scales",
            question="semantics",
            text="All three scales are read on the device, and those of q and k are applied before the cap.",
            rungs=("parity", "numerics"),
            article="attention#an-fp8-cache",
        ),
    ),
)
