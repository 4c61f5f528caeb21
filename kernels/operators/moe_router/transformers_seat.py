"""Takes over the router of each layer of experts. The wheel ships this file, so it imports nothing of Headroom."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn


def matches(path: str, module: Any) -> bool:
    return path.endswith(".mlp.gate") and type(module).__name__ == "Qwen3MoeTopKRouter"


def forward(try_call: Callable[..., Any], module: Any, hidden_states: Tensor) -> Any:
    logits = nn.functional.linear(hidden_states.reshape(-1, hidden_states.shape[-1]), module.weight)
    chosen = try_call(logits, module.top_k, bool(module.norm_topk_prob))
    return None if chosen is None else (logits, chosen[0].to(logits.dtype), chosen[1])
