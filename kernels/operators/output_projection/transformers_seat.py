"""Takes over each attention module's `o_proj`. The wheel ships this file, so it imports nothing of Headroom."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn


def matches(path: str, module: Any) -> bool:
    return path.endswith(".self_attn.o_proj") and type(module) is nn.Linear and module.bias is None


def forward(try_call: Callable[..., Any], module: Any, x: Tensor) -> Any:
    y = try_call(x.reshape(-1, x.shape[-1]), module.weight)
    return None if y is None else y.reshape(*x.shape[:-1], y.shape[-1])
