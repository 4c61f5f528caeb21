"""The sites in vLLM's layers that each operator spans. A site is one layer's call."""

from collections.abc import Iterable

GATE_UP, DOWN = "gate_up_projection", "down_projection"
"""Sites that are no operator by themselves."""

IN_PLACE = {
    "rms_norm": ("x",),
    "add_rms_norm": ("x", "residual"),
    "silu_mul": ("gate",),
    **dict.fromkeys(("rope", "qk_norm", "qk_norm_rope"), ("q", "k")),
}
"""The leading arguments that have the shapes of an operator's results, and so can hold them."""

_SINGLE = (
    "rms_norm", "add_rms_norm", "rope", "silu_mul", "qkv_projection", "output_projection",
    "quantize_fp8", "quantize_fp8_groups", "block_scaled_gemm",
)  # fmt: skip
_PARTS = {
    **{operator: (operator,) for operator in _SINGLE},
    "gated_mlp": (GATE_UP, "silu_mul", DOWN),
    "qk_norm": ("rms_norm", "rope"),  # The norms of q and k are known by the rotation that follows them.
    "qk_norm_rope": ("rms_norm", "rope"),
}


def parts_of(operator: str) -> tuple[str, ...]:
    """Empty for an operator that lies outside the compiled graph."""
    return tuple(part for link in operator.split("+") for part in _PARTS.get(link, ()))


def needed_sites(operators: Iterable[str]) -> set[str]:
    """One layer makes both kinds of norm."""
    return {"rms_norm" if part == "add_rms_norm" else part for operator in operators for part in parts_of(operator)}
