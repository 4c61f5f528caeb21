"""Replaces the forward passes of norms, MLPs and experts.

Each tries the widest kernel first, so a fusion displaces the seats inside it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..dispatch import Seats
from . import forms, fp8
from .modules import CANNOT_BYPASS, can_bypass, is_fp8, rows, stock_forward
from .varied import varied

ACTIVATION_FUSIONS = tuple(f"{gate}+{each}" for gate in ("silu_mul", "gelu_mul") for each in fp8.QUANTISERS)

Forward = Callable[..., Any]


def norm(seats: Seats, module: Any, hidden_states: Tensor) -> Any:
    """Normalise without reshaping.

    The operator takes any rank, and two eager reshapes cost as much as a small kernel.
    """
    y = seats.try_call("rms_norm", hidden_states, module.weight, module.variance_epsilon)
    return stock_forward(module, hidden_states) if y is None else y


def by_seat(
    seats: Seats, operator: str, forward: Forward, otherwise: Forward, module: Any, *args: Any, **kwargs: Any
) -> Any:
    """Run the forward pass that an operator's own seat gives, or else the one that the module had before."""
    if module._modules and not can_bypass(*list(module.modules())[1:]):
        seats.fall_back(operator, *CANNOT_BYPASS)
    elif (y := forward(module, *args, **kwargs)) is not None:
        return y
    return otherwise(module, *args, **kwargs)


def mlp(seats: Seats, module: Any, x: Tensor) -> Any:
    gate, up, down = module.gate_proj, module.up_proj, module.down_proj
    is_ours = can_bypass(gate, up)
    if seats.has("gated_mlp") and not is_fp8(gate) and is_silu(module):
        if not (is_ours and can_bypass(down, module.act_fn)):
            seats.fall_back("gated_mlp", *CANNOT_BYPASS)
        elif (y := seats.try_call("gated_mlp", rows(x), gate.weight, up.weight, down.weight)) is not None:
            return y.reshape(x.shape)
    return down_projection(seats, module, gate(x), up(x), is_ours)


def joined_mlp(seats: Seats, module: Any, x: Tensor) -> Any:
    joined, down = module.gate_up_proj, module.down_proj
    is_ours = can_bypass(joined)
    if seats.has("gated_mlp") and not is_fp8(joined) and is_silu(module):
        if not (is_ours and can_bypass(down, activation_of(module))):
            seats.fall_back("gated_mlp", *CANNOT_BYPASS)
        elif (y := seats.try_call("gated_mlp", rows(x), *joined.weight.chunk(2), down.weight)) is not None:
            return y.reshape(x.shape)
    gate, up = joined(x).chunk(2, -1)
    return down_projection(seats, module, gate, up, is_ours)


def activation_of(module: Any) -> Any:
    return module.activation_fn if "activation_fn" in module._modules else module.act_fn


def is_silu(module: Any) -> bool:
    return forms.gate(activation_of(module))[0] == "silu_mul"


def experts(seats: Seats, module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Any:
    x, k = hidden_states, top_k_index.shape[1]
    owners, order = top_k_index.flatten().sort()
    offsets = torch.searchsorted(owners, torch.arange(module.num_experts + 1, device=x.device), out_int32=True)
    y = seats.try_call("moe_grouped_gemm", x[order // k], module.gate_up_proj, offsets)
    if y is not None:
        y = seats.try_call("moe_grouped_gemm", module._apply_gate(y), module.down_proj, offsets)
    if y is None:
        return stock_forward(module, hidden_states, top_k_index, top_k_weights)
    by_token = torch.empty_like(y).index_copy_(0, order, y).unflatten(0, (-1, k))
    return torch.sum(by_token * top_k_weights[..., None], 1).to(x.dtype)


def experts_gate(seats: Seats, module: Any, gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, -1)
    return _activate(seats, module, gate, up, is_ours=True)


def down_projection(seats: Seats, module: Any, gate: Tensor, up: Tensor, is_ours: bool) -> Any:
    """Run the activation and the last product of an MLP. `is_ours` says that nothing else reads `gate` and `up`."""
    down = module.down_proj
    if seats.has(*ACTIVATION_FUSIONS) and (quantiser := fp8.quantiser_of(down)):
        operator, variants = forms.gate(activation_of(module))
        fusion, overwritable = f"{operator}+{quantiser}", ("gate", "up") if is_ours else ()
        if not can_bypass(down, activation_of(module)):
            seats.fall_back(fusion, *CANNOT_BYPASS)
        elif pair := varied(seats, variants).try_call(fusion, rows(gate), rows(up), overwrite=overwritable):
            return fp8.multiply(seats, down, gate.dtype, *pair).reshape(*gate.shape[:-1], -1)
    return down(_activate(seats, module, gate, up, is_ours))


def _activate(seats: Seats, module: Any, gate: Tensor, up: Tensor, is_ours: bool) -> Tensor:
    y: Tensor | None = None
    activation = activation_of(module)
    operator, variants = forms.gate(activation)
    if can_bypass(activation):
        overwritable = ("gate", "up") if is_ours else ()
        y = varied(seats, variants).try_call(operator, rows(gate), rows(up), overwrite=overwritable)
    else:
        seats.fall_back(operator, *CANNOT_BYPASS)
    return activation(gate) * up if y is None else y.reshape(gate.shape)
