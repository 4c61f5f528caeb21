"""The forward passes of norms, projections, MLPs, experts and the decoder layer.

Each offers its call to the widest kernel first, so a fusion displaces the seats inside it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..dispatch import Seats
from .modules import WATCHED, are_unwatched, own
from .step import Step

NEXT = "_next_layer"
"""On a decoder layer, in a tuple, which torch does not take for a child."""


def norm(seats: Seats, module: Any, hidden_states: Tensor) -> Any:
    y = seats.offer("rms_norm", _rows(hidden_states), module.weight, module.variance_epsilon)
    return own(module, hidden_states) if y is None else y.reshape(hidden_states.shape)


def linear(seats: Seats, operator: str, module: Any, x: Tensor) -> Any:
    y = seats.offer(operator, _rows(x), module.weight)
    return own(module, x) if y is None else y.reshape(*x.shape[:-1], y.shape[-1])


def mlp(seats: Seats, module: Any, x: Tensor) -> Any:
    gate, up, down = module.gate_proj, module.up_proj, module.down_proj
    is_ours = are_unwatched(gate, up)
    if not (is_ours and are_unwatched(down, module.act_fn)):
        seats.fall_back("gated_mlp", *WATCHED)
    elif (y := seats.offer("gated_mlp", _rows(x), gate.weight, up.weight, down.weight)) is not None:
        return y.reshape(x.shape)
    return down(_activate(seats, module, gate(x), up(x), is_ours))


def router(seats: Seats, module: Any, hidden_states: Tensor) -> Any:
    logits = functional.linear(_rows(hidden_states), module.weight)
    chosen = seats.offer("moe_router", logits, module.top_k, bool(module.norm_topk_prob))
    return own(module, hidden_states) if chosen is None else (logits, chosen[0].to(logits.dtype), chosen[1])


def experts(seats: Seats, module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Any:
    x, k = hidden_states, top_k_index.shape[1]
    owners, order = top_k_index.flatten().sort()
    offsets = torch.searchsorted(owners, torch.arange(module.num_experts + 1, device=x.device), out_int32=True)
    rows = seats.offer("moe_grouped_gemm", x[order // k], module.gate_up_proj, offsets)
    if rows is not None:
        rows = seats.offer("moe_grouped_gemm", module._apply_gate(rows), module.down_proj, offsets)
    if rows is None:
        return own(module, hidden_states, top_k_index, top_k_weights)
    by_token = torch.empty_like(rows).index_copy_(0, order, rows).unflatten(0, (-1, k))
    return torch.sum(by_token * top_k_weights[..., None], 1).to(x.dtype)


def experts_gate(seats: Seats, module: Any, gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, -1)
    return _activate(seats, module, gate, up, is_ours=True)


def decoder_layer(seats: Seats, layer: Any, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
    """It returns the sum, as it must. The norm of that sum reaches the next layer through the step."""
    step = kwargs.get("position_embeddings")
    if args or not isinstance(step, Step):
        seats.fall_back("add_rms_norm", "step", "the layer was called on its own")
        return own(layer, hidden_states, *args, **kwargs)
    handed, step.normed = step.normed, None
    x = handed[1] if handed and handed[0] is hidden_states else None
    spare = ["residual"] * (x is not None) + ["x"] * are_unwatched(layer.self_attn, layer.self_attn.o_proj)
    x, _ = layer.self_attn(hidden_states=layer.input_layernorm(hidden_states) if x is None else x, **kwargs)
    if fused := _add_and_norm(seats, layer.post_attention_layernorm, x, hidden_states, spare):
        x, residual = fused
    else:
        residual = hidden_states + x
        x = layer.post_attention_layernorm(residual)
    x = layer.mlp(x)
    for following in getattr(layer, NEXT, ()):
        spare = ["residual"] * bool(fused) + ["x"] * are_unwatched(layer.mlp, *layer.mlp.children())
        if not are_unwatched(layer, following) or (layer.training and layer.gradient_checkpointing):
            seats.fall_back("add_rms_norm", *WATCHED)
        elif fused := _add_and_norm(seats, following.input_layernorm, x, residual, spare):
            step.normed = fused[1], fused[0]
            return fused[1]
    return residual + x


def _add_and_norm(
    seats: Seats, norm: Any, x: Tensor, residual: Tensor, spare: list[str]
) -> tuple[Tensor, Tensor] | None:
    if not are_unwatched(norm):
        seats.fall_back("add_rms_norm", *WATCHED)
        return None
    pair = seats.offer("add_rms_norm", _rows(x), _rows(residual), norm.weight, norm.variance_epsilon, overwrite=spare)
    return None if pair is None else (pair[0].reshape(x.shape), pair[1].reshape(x.shape))


def _activate(seats: Seats, module: Any, gate: Tensor, up: Tensor, is_ours: bool) -> Tensor:
    y: Tensor | None = None
    if are_unwatched(module.act_fn):
        y = seats.offer("silu_mul", _rows(gate), _rows(up), overwrite=("gate", "up") if is_ours else ())
    else:
        seats.fall_back("silu_mul", *WATCHED)
    return module.act_fn(gate) * up if y is None else y.reshape(gate.shape)


def _rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])
