"""Defines the dimensions that the operators on attention heads share."""

from collections import Counter
from collections.abc import Callable
from math import ceil

from kernels.layers import Attention, DeltaRule, StateSpace
from kernels.layouts import HALVES
from kernels.model import Model
from kernels.size_domain import MOST_BLOCKS, MOST_CONTEXT, SizeDomain
from kernels.spec import ORDINARY, Axis, Dims
from kernels.targets import BLOCK_TOKENS, ELEMENT_BYTES, VLLM_BLOCK_TOKENS, Target

AXES = {
    "q_heads": Axis(4, 64, 8, 8, most=128),
    "kv_heads": Axis(2, 16, 2, 2, most=128),
    "head_dim": Axis(24, 128, 128, 128, step=2, most=512),
}
BLOCK_SIZE = Axis(6, 256, 32, 16)
GROUPED = {"q_heads": "kv_heads"}
Q_AND_K = {"q": ("tokens", "q_heads", "head_dim"), "k": ("tokens", "kv_heads", "head_dim")}
CACHES = dict.fromkeys(("k_cache", "v_cache"), ("blocks", "block_size", "kv_heads", "head_dim"))
MOST_QUERIES = 2**18
"""The tokens of one step of attention, whose work grows with their square."""
ROTARY = ("rope_interleaved", "rotary_fraction")
WIDE_TABLE = "a table as wide as the model is long"
ROUNDED_ANGLES = "cos_sin in the call's dtype"
LONG_REQUEST = "a long request in which a few keys count"
SHORT_REQUESTS = "short requests in a table for long ones"
CONTEXT = Axis(21, 2**13, 256, 70, most=MOST_CONTEXT)
INTERPRETED_CONTEXT = 2**14 + 2**10
ROTATED = SizeDomain(
    outputs=tuple(Q_AND_K.values()),
    bookkeeping={"positions": ("tokens",), "cos_sin": ("positions",)},
    counts={"positions": MOST_CONTEXT},
    interpreted={"positions": MOST_CONTEXT},
    repeated=("tokens",),
    spread=("positions",),
    indices={"positions": ("positions",)},
)


def paged_attention(requests: str) -> SizeDomain:
    """Declare the sizes of attention over a paged cache, where this dimension counts the requests."""
    partial_results = (requests, "q_heads", "head_dim", "context")
    return SizeDomain(
        outputs=(Q_AND_K["q"],),
        bookkeeping={"block_table": (requests,), "seq_lens": (requests,)},
        workspaces={partial_results: 1 / 512},  # vLLM's own kernel keeps one for every 512 keys.
        counts={"blocks": MOST_BLOCKS},
        interpreted={"context": INTERPRETED_CONTEXT, "blocks": MOST_BLOCKS},
        values={"context": LONG_REQUEST, "*".join(partial_results): SHORT_REQUESTS},
        repeated=("tokens",),
        spread=("blocks",),
        indices={"block_table": ("blocks",)},
    )


def heads_of(model: Model, tokens: int) -> dict[str, int]:
    return {"tokens": tokens, "q_heads": model.q_heads, "kv_heads": model.kv_heads, "head_dim": model.head_dim}


def cached_layers(target: Target) -> Counter[Attention]:
    """Count the layers of each form whose cache a kernel can use.

    On a CPU, vLLM packs its cache so that only its own kernels read it. transformers' cache has no seat once a layer
    slides.
    """
    layers = target.model.count(Attention)
    if target.seats_in_vllm:
        return layers if target.hardware.is_gpu else Counter()
    return Counter() if target.has_engine and any(layer.window for layer in layers) else layers


def plain_layers(target: Target) -> dict[Attention, int]:
    """Count those with no sinks, no soft cap and no FP8 cache. A window is a variant of the plain operators."""
    layers = {} if target.has_fp8_cache else cached_layers(target)
    return {layer: count for layer, count in layers.items() if not (layer.has_sinks or layer.soft_cap)}


def heads_in(layer: Attention) -> dict[str, int]:
    return {"q_heads": layer.q_heads, "kv_heads": layer.kv_heads, "head_dim": layer.head_dim}


def window_of(layer: Attention) -> dict[str, int]:
    return {"sliding_window": layer.window}


def seat_of(phase: str, layer: Attention) -> str:
    features = {f"a window of {layer.window}": layer.window, "sinks": layer.has_sinks, "a soft cap": layer.soft_cap}
    used = " and ".join(name for name, is_used in features.items() if is_used)
    return f"{phase} with {used}" if used else phase


def block_size(target: Target, layer: Attention) -> int:
    """Count the tokens of a block. vLLM enlarges blocks until every layer's takes the same bytes as any state."""
    if not target.seats_in_vllm:
        return BLOCK_TOKENS
    widest = max(each.token_elements for each in target.model.count(Attention))
    least_bytes = VLLM_BLOCK_TOKENS * widest * (1 if target.has_fp8_cache else target.element_bytes)
    tokens = VLLM_BLOCK_TOKENS * max(ceil(_state_bytes(target) / least_bytes), 1)
    return tokens if widest % layer.token_elements else tokens * widest // layer.token_elements


def _state_bytes(target: Target) -> int:
    """Return the most bytes that one recurrent layer keeps for a request, with its convolution's past inputs."""
    model = target.model
    config = model.config.get("text_config", model.config)
    dtype = config.get("mamba_ssm_dtype") or config.get("mamba_ssm_cache_dtype") or ""
    mixers: list[DeltaRule | StateSpace] = [*model.count(DeltaRule), *model.count(StateSpace)]
    state, inputs = ELEMENT_BYTES.get(dtype, target.element_bytes), target.element_bytes
    sizes = (each.state_elements * state + each.channels * (each.conv_width - 1) * inputs for each in mixers)
    return max(sizes, default=0)


def cache_arrangements(target: Target) -> dict[str, str]:
    return dict(zip(CACHES, HALVES, strict=True)) if target.seats_in_vllm else {}


def angles(target: Target) -> str:
    return ROUNDED_ANGLES if target.seats_in_vllm else ORDINARY


def q_and_k_elements(dims: Dims) -> int:
    return dims["tokens"] * (dims["q_heads"] + dims["kv_heads"]) * dims["head_dim"]


def at_average_context(
    elements: Callable[[Dims], int], flops: Callable[[Dims], int]
) -> Callable[[Dims, int], tuple[int, int]]:
    """Return a function that counts a call's work as served, where a request is shorter than the longest."""

    def work(dims: Dims, request_tokens: int) -> tuple[int, int]:
        average = {**dims, "context": min(request_tokens, dims["context"])}
        return elements(average), flops(average)

    return work
