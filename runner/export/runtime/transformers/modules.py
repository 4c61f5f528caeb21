"""When a module of the model can be passed over. Hooks, adapters and offloading all need their calls."""

from typing import Any

from torch import nn
from torch.nn.modules import module as every_module

MARK = "_patched_by"
"""On each module whose forward pass is ours."""
_STOCK = ("transformers.models.", "transformers.activations")


def is_stock(module: Any) -> bool:
    """Whether it computes what its class in transformers, or a Linear with no bias, does."""
    if type(module) is nn.Linear:
        if module.bias is not None:
            return False
    elif type(module) is not nn.SiLU and not type(module).__module__.startswith(_STOCK):
        return False
    forward = vars(module).get("forward")
    return forward is None or getattr(forward, "__func__", None) is vars(module).get(MARK, False)


def are_unwatched(*modules: Any) -> bool:
    """Whether they are stock, and no hook sees what goes into them or comes out."""
    if every_module._global_forward_hooks or every_module._global_forward_pre_hooks:
        return False
    return all(not (each._forward_hooks or each._forward_pre_hooks) and is_stock(each) for each in modules)


def own(module: Any, *args: Any, **kwargs: Any) -> Any:
    """The model's own code."""
    return type(module).forward(module, *args, **kwargs)


WATCHED = ("modules", "a module that it would replace has a hook, a bias or an adapter")
