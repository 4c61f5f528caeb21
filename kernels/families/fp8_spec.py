"""Lists the calls to a quantiser that an FP8 model makes."""

from collections.abc import Iterator

from kernels.spec import Shape
from kernels.targets import Step, Target

QUANTISERS = ("quantize_fp8", "quantize_fp8_groups")
BOUNDS_SOURCE = tuple(
    f"families.fp8.{name}" for name in ("bounds", "LARGEST", "LEAST_SCALE", "_HALF_STEP", "_SMALLEST")
)


def quantisations(target: Target, step: Step) -> Iterator[Shape]:
    """Yield a step's quantisations, of which experts have none.

    vLLM joins the products that share an input, and transformers quantises for each of them.
    """
    model, is_dense = target.model, not target.model.experts
    for seat, width, calls in (
        ("before QKV and the MLP", model.hidden, 1 + is_dense if target.seats_in_vllm else 3 + 2 * is_dense),
        ("before the output projection", model.q_heads * model.head_dim, 1),
        ("before the down projection", model.intermediate, is_dense),
    ):
        if calls:
            yield Shape(seat, {"tokens": step.tokens, "hidden": width}, calls * model.layers)
