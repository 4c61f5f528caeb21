"""Decides when a module of the model can be bypassed. Hooks, adapters and offloading all need it to be called."""

from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as every_module
from transformers.integrations.finegrained_fp8 import FP8Linear

MARK = "_patched_by"
"""The attribute that marks each module whose forward pass is ours."""
_STOCK = ("transformers.models.", "transformers.activations")


def is_stock(module: Any) -> bool:
    """Return whether the module computes what its class in transformers, or a Linear with no bias, does."""
    kind = type(module)
    if kind is nn.Linear or kind is FP8Linear:
        if module.bias is not None:
            return False
    elif kind is not nn.SiLU and not kind.__module__.startswith(_STOCK):
        return False
    return _has_own_forward(module)


def is_unmodified(module: Any) -> bool:
    """Return whether the module's class is torch's or transformers', and nobody else has replaced its forward pass."""
    return type(module).__module__.startswith(("torch.nn.modules.", *_STOCK)) and _has_own_forward(module)


def _has_own_forward(module: Any) -> bool:
    attributes = vars(module)
    forward = attributes.get("forward")
    return forward is None or getattr(forward, "__func__", None) is attributes.get(MARK, False)


def is_fp8(module: Any) -> bool:
    return type(module) is FP8Linear


def can_bypass(*modules: Any) -> bool:
    """Return whether the modules are stock, and no hook sees their inputs or outputs."""
    if every_module._global_forward_hooks or every_module._global_forward_pre_hooks:
        return False
    return all(not (each._forward_hooks or each._forward_pre_hooks) and is_stock(each) for each in modules)


def stock_forward(module: Any, *args: Any, **kwargs: Any) -> Any:
    """Run the forward pass of the module's own class."""
    return type(module).forward(module, *args, **kwargs)


def rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


CANNOT_BYPASS = ("modules", "a module that it would replace has a hook, a bias or an adapter")
