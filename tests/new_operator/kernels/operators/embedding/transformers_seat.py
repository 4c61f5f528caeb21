from collections.abc import Callable
from typing import Any

from torch import Tensor, nn


def matches(path: str, module: Any) -> bool:
    return path.endswith("embed_tokens") and type(module) is nn.Embedding and module.max_norm is None


def forward(offer: Callable[..., Any], module: Any, ids: Tensor) -> Any:
    y = offer(ids.flatten().long(), module.weight)
    return None if y is None else y.reshape(*ids.shape, y.shape[-1])
