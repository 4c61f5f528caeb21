"""Replaces a decoder layer's forward pass, to seat each residual add, the norm after it, and their fusions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..dispatch import Seats
from . import attention, forms, fp8, layers
from .modules import CANNOT_BYPASS, can_bypass, is_fp8, is_stock, rows, stock_forward
from .step import Normed, Step

NEXT = "_next_layer"
"""The attribute of a layer that holds the next one, in a tuple so that torch does not take it for a child."""
FOLLOWERS = "_after_its_norms"
"""The attribute of a layer that names the operator after each of its two norms, if a kernel fuses them."""
_FUSIONS_WITH = {
    operator: (f"rms_norm+{operator}", f"add_rms_norm+{operator}")
    for operator in (*fp8.QUANTISERS, "qkv_projection", "gated_mlp")
}
PRODUCTS = "_before_its_additions"
"""The attribute of a layer that lists those fusions of a product with the next addition which have a place in it."""
AFTER_ATTENTION, _AFTER_MLP = "output_projection+add_rms_norm", "gated_mlp+add_rms_norm"
FUSIONS = (*(fusion for pair in _FUSIONS_WITH.values() for fusion in pair), AFTER_ATTENTION, _AFTER_MLP)


class _FusedConsumer(NamedTuple):
    """A consumer is the operator after a norm, in the form that a fusion needs."""

    operator: str
    weights: tuple[Tensor, ...]
    finish: Callable[..., Any]
    """Turns the model's dtype and that operator's outputs into q, k and v, or into the MLP's result."""


def followers_of(seats: Seats, layer: Any, *, knows_attention: bool) -> list[str]:
    attending, mlp = layer.self_attn, layer.mlp
    is_gated = forms.is_gated_mlp(mlp) and layers.is_silu(mlp)
    found = (
        _consumer_of(attending, attention.projections(attending), "qkv_projection") if knows_attention else "",
        _consumer_of(mlp, (mlp.gate_proj, mlp.up_proj), "gated_mlp") if is_gated else "",
    )
    return [operator if seats.has(*fusions_with(operator)) else "" for operator in found]


def products_of(layer: Any, layout: forms.Layout, *, knows_attention: bool, has_next: bool) -> list[str]:
    def are_plain(module: Any, *linears: Any) -> bool:
        return _consumer_of(module, linears, "plain") == "plain"

    attending, mlp, found = layer.self_attn, layer.mlp, []
    if knows_attention and not layout.after_attention and are_plain(attending, attending.o_proj):
        found.append(AFTER_ATTENTION)
    is_gated = forms.is_gated_mlp(mlp) and layers.is_silu(mlp)
    if has_next and is_gated and not layout.after_mlp and are_plain(mlp, mlp.gate_proj, mlp.up_proj, mlp.down_proj):
        found.append(_AFTER_MLP)
    return found


def fusions_with(*followers: str) -> list[str]:
    return [fusion for operator in followers for fusion in _FUSIONS_WITH.get(operator, ())]


def decoder_layer(
    seats: Seats, layout: forms.Layout, layer: Any, hidden_states: Tensor, *args: Any, **kwargs: Any
) -> Any:
    """Run the layer and return the residual sum, as transformers needs. Its norm reaches the next layer in the step."""
    step = kwargs.get("position_embeddings")
    if args or not isinstance(step, Step):
        for operator in ("add_rms_norm", *FUSIONS):
            seats.fall_back(operator, "step", "the layer was called on its own")
        return stock_forward(layer, hidden_states, *args, **kwargs)
    normed, step.normed = step.normed, None
    overwritable = ["x"] * can_bypass(layer.self_attn, layer.self_attn.o_proj)
    if normed is not None and normed.total is hidden_states:
        overwritable.append("residual")
    else:
        normed = _norm(seats, layer.input_layernorm, _into_attention(seats, layer), hidden_states)
    norm, consumer, attending = getattr(layer, layout.before_mlp), _into_mlp(seats, layer), layer.self_attn
    keeps_o_proj = not consumer and _can_take(seats, AFTER_ATTENTION, layer, attending, attending.o_proj, norm)
    options = {**kwargs, "projects": False} if keeps_o_proj else kwargs
    if normed.x is None:
        x, _ = attending(hidden_states=hidden_states, projected=normed.fused, **options)
    else:
        x, _ = attending(hidden_states=normed.x, **options)
    added = None
    if keeps_o_proj:
        added = _product_and_norm(seats, AFTER_ATTENTION, x, [attending.o_proj], norm, hidden_states, overwritable)
        x = x if added else attending.o_proj(x)
    if layout.after_attention:
        between = getattr(layer, layout.after_attention)
        x, overwritable = between(x), [each for each in overwritable if each != "x" or can_bypass(between)]

    added = added or _add_and_norm(seats, norm, consumer, x, hidden_states, overwritable)
    normed = added or _norm(seats, norm, consumer, hidden_states + x)
    if handed := _mlp_and_norm(seats, layer, normed, ["residual"] * bool(added)):
        step.normed = handed
        return handed.total
    x = normed.fused.reshape(hidden_states.shape) if normed.x is None else layer.mlp(normed.x)
    x, writers = x[0] if layout.mlp_gives_scores else x, [layer.mlp, *layer.mlp._modules.values()]
    if layout.after_mlp:
        writers = [getattr(layer, layout.after_mlp)]
        x = writers[0](x)

    for following in getattr(layer, NEXT, ()):
        if not can_bypass(layer, following) or (layer.training and layer.gradient_checkpointing):
            seats.fall_back("add_rms_norm", *CANNOT_BYPASS)
            break
        overwritable = ["residual"] * bool(added) + ["x"] * can_bypass(*writers)
        consumer = _into_attention(seats, following) if FOLLOWERS in vars(following) else None
        if handed := _add_and_norm(seats, following.input_layernorm, consumer, x, normed.total, overwritable):
            step.normed = handed
            return handed.total
    return normed.total + x


def _norm(seats: Seats, norm: Any, consumer: _FusedConsumer | None, total: Tensor) -> Normed:
    if consumer:
        fusion = f"rms_norm+{consumer.operator}"
        if not can_bypass(norm):
            seats.fall_back(fusion, *CANNOT_BYPASS)
        elif (
            y := seats.try_call(fusion, rows(total), norm.weight, norm.variance_epsilon, *consumer.weights)
        ) is not None:
            return Normed(total, fused=consumer.finish(total.dtype, *([y] if isinstance(y, Tensor) else y)))
    return Normed(total, norm(total))


def _add_and_norm(
    seats: Seats, norm: Any, consumer: _FusedConsumer | None, x: Tensor, residual: Tensor, overwritable: list[str]
) -> Normed | None:
    fusion = f"add_rms_norm+{consumer.operator}" if consumer else ""
    if not can_bypass(norm):
        for operator in (fusion, "add_rms_norm"):
            seats.fall_back(operator, *CANNOT_BYPASS)
        return None
    arguments = rows(x), rows(residual), norm.weight, norm.variance_epsilon
    if consumer and (outputs := seats.try_call(fusion, *arguments, *consumer.weights, overwrite=overwritable)):
        return Normed(outputs[-1].reshape(x.shape), fused=consumer.finish(x.dtype, *outputs[:-1]))
    pair = seats.try_call("add_rms_norm", *arguments, overwrite=overwritable)
    return None if pair is None else Normed(pair[1].reshape(x.shape), pair[0].reshape(x.shape))


def _mlp_and_norm(seats: Seats, layer: Any, normed: Normed, overwritable: list[str]) -> Normed | None:
    """Give a fusion the MLP and the next layer's first norm, unless another has taken either."""
    if normed.x is None or not (seats.has(_AFTER_MLP) and _AFTER_MLP in getattr(layer, PRODUCTS)):
        return None
    (following,), mlp = getattr(layer, NEXT), layer.mlp
    if (layer.training and layer.gradient_checkpointing) or getattr(following, FOLLOWERS, [""])[0]:
        return None
    if not _can_take(seats, _AFTER_MLP, layer, layer, following, following.input_layernorm, *mlp.modules()):
        return None
    linears = mlp.gate_proj, mlp.up_proj, mlp.down_proj
    return _product_and_norm(
        seats, _AFTER_MLP, normed.x, linears, following.input_layernorm, normed.total, overwritable
    )


def _product_and_norm(
    seats: Seats, fusion: str, x: Tensor, linears: Sequence[Any], norm: Any, residual: Tensor, overwritable: list[str]
) -> Normed | None:
    arguments = rows(x), *(each.weight for each in linears), rows(residual), norm.weight, norm.variance_epsilon
    pair = seats.try_call(fusion, *arguments, overwrite=overwritable)
    return None if pair is None else Normed(pair[1].reshape(residual.shape), pair[0].reshape(residual.shape))


def _can_take(seats: Seats, fusion: str, layer: Any, *modules: Any) -> bool:
    """Return whether a fusion that ends in an addition may bypass these modules, and count a fallback if not."""
    if not (seats.has(fusion) and fusion in getattr(layer, PRODUCTS)):
        return False
    if not (is_open := can_bypass(*modules)):
        seats.fall_back(fusion, *CANNOT_BYPASS)
    return is_open


def _consumer_of(module: Any, linears: tuple[Any, ...], unquantised: str) -> str:
    """Return the one operator that takes the input of all these linears, or an empty string if there is none."""
    if not all(map(is_stock, (module, *linears))):
        return ""
    operators = {fp8.quantiser_of(each) if is_fp8(each) else unquantised for each in linears}
    return operators.pop() if len(operators) == 1 else ""


def _into_attention(seats: Seats, layer: Any) -> _FusedConsumer | None:
    operator, module = getattr(layer, FOLLOWERS)[0], layer.self_attn
    if not (operator and _can_fuse(seats, operator, module, *attention.projections(module))):
        return None
    if operator in fp8.QUANTISERS:
        return _FusedConsumer(operator, (), partial(_products, seats, attention.projections(module)))
    weight = attention.guarded_weight(module)
    return None if weight is None else _FusedConsumer(operator, (weight,), lambda _, qkv: attention.split(module, qkv))


def _into_mlp(seats: Seats, layer: Any) -> _FusedConsumer | None:
    operator, module = getattr(layer, FOLLOWERS)[1], layer.mlp
    if not (operator and _can_fuse(seats, operator, module, *module._modules.values())):
        return None
    if operator == "gated_mlp":
        return _FusedConsumer(
            operator, (module.gate_proj.weight, module.up_proj.weight, module.down_proj.weight), _unchanged
        )

    def finish(dtype: torch.dtype, codes: Tensor, scales: Tensor) -> Any:
        gate, up = _products(seats, (module.gate_proj, module.up_proj), dtype, codes, scales)
        return layers.down_projection(seats, module, gate, up, is_ours=True)

    return _FusedConsumer(operator, (), finish)


def _can_fuse(seats: Seats, operator: str, *modules: Any) -> bool:
    """Return whether a fusion with this operator may bypass these modules, and count a fallback if not."""
    if not (is_open := can_bypass(*modules)):
        for fusion in _FUSIONS_WITH[operator]:
            seats.fall_back(fusion, *CANNOT_BYPASS)
    return is_open


def _products(seats: Seats, linears: tuple[Any, ...], dtype: torch.dtype, *quantised: Tensor) -> list[Tensor]:
    return [fp8.multiply(seats, each, dtype, *quantised) for each in linears]


def _unchanged(dtype: torch.dtype, y: Tensor) -> Tensor:
    return y
