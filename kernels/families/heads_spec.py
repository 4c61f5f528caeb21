"""Defines the dimensions that the operators on attention heads share."""

from kernels.layouts import HALVES
from kernels.spec import ORDINARY, Axis, Dims
from kernels.targets import BLOCK_TOKENS, VLLM_BLOCK_TOKENS, Model, Target

AXES = {
    "q_heads": Axis(4, 64, 8, 8),
    "kv_heads": Axis(2, 16, 2, 2),
    "head_dim": Axis(24, 128, 128, 128, step=2),
}
BLOCK_SIZE = Axis(6, 256, 32, 16)
GROUPED = {"q_heads": "kv_heads"}
Q_AND_K = {"q": ("tokens", "q_heads", "head_dim"), "k": ("tokens", "kv_heads", "head_dim")}
CACHES = dict.fromkeys(("k_cache", "v_cache"), ("blocks", "block_size", "kv_heads", "head_dim"))
ROTARY = ("rope_interleaved", "rotary_fraction")
WIDE_TABLE = "a table as wide as the model is long"
ROUNDED_ANGLES = "cos_sin in the call's dtype"


def heads_of(model: Model, tokens: int) -> dict[str, int]:
    return {"tokens": tokens, "q_heads": model.q_heads, "kv_heads": model.kv_heads, "head_dim": model.head_dim}


def cached_layers(target: Target) -> int:
    """Count the layers whose cache a kernel can use.

    On a CPU, vLLM packs its cache so that only its own kernels read it.
    """
    return 0 if target.seats_in_vllm and not target.hardware.is_gpu else target.model.layers


def block_size(target: Target) -> int:
    return VLLM_BLOCK_TOKENS if target.seats_in_vllm else BLOCK_TOKENS


def cache_arrangements(target: Target) -> dict[str, str]:
    return dict(zip(CACHES, HALVES, strict=True)) if target.seats_in_vllm else {}


def angles(target: Target) -> str:
    return ROUNDED_ANGLES if target.seats_in_vllm else ORDINARY


def q_and_k_elements(dims: Dims) -> int:
    return dims["tokens"] * (dims["q_heads"] + dims["kv_heads"]) * dims["head_dim"]
