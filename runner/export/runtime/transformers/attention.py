"""The forward pass of an attention module. Until attention itself, tensors are [tokens, heads, head_dim]."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..dispatch import Seats
from . import paging
from .modules import WATCHED, are_unwatched
from .step import Step

JOINED = "_qkv_weight"
ROTATING = ("rope", "qk_norm_rope")
_PAGED = ("attention_decode", "kv_cache_append")
OPERATORS = (*ROTATING, *_PAGED, "qk_norm", "qkv_projection", "attention_prefill")

Pair = tuple[Tensor, Tensor]


def forward(
    seats: Seats,
    block_tokens: int,
    module: Any,
    hidden_states: Tensor,
    position_embeddings: Pair,
    attention_mask: Tensor | None = None,
    past_key_values: Any = None,
    **kwargs: Any,
) -> tuple[Tensor, Tensor | None]:
    (batch, length, _), cache = hidden_states.shape, past_key_values
    step = position_embeddings if isinstance(position_embeddings, Step) else Step(position_embeddings)
    q, k, v = (each.reshape(batch * length, -1, module.head_dim) for each in _project(seats, module, hidden_states))
    q, k = _norm_and_rotate(seats, module, q, k, step, batch)
    obstacle, y, weights = _obstacle(module, attention_mask, kwargs), None, None
    is_decode = length == 1 and cache is not None

    if is_decode and seats.has(*_PAGED) and not (obstacle := obstacle or paging.obstacle(cache, module.layer_idx)):
        pages = paging.append(seats, cache.layers[module.layer_idx], k, v, step, block_tokens)
        y, (keys, values) = seats.offer("attention_decode", q, *pages.paged, module.scaling), pages.views
    else:
        keys, values = _heads_first(k, batch), _heads_first(v, batch)
        if cache is not None:
            keys, values = cache.update(keys, values, module.layer_idx)
        if is_decode:
            for operator in _PAGED:
                seats.fall_back(operator, obstacle, obstacle)
        elif obstacle := obstacle or ("" if keys.shape[2] == length else "the cache holds more than this prompt"):
            seats.fall_back("attention_prefill", obstacle, obstacle)
        elif seats.has("attention_prefill"):
            starts = torch.arange(0, len(q) + 1, length, dtype=torch.int32, device=q.device)
            y = seats.offer("attention_prefill", q, k, v, starts, starts, module.scaling)

    if y is None:
        if hasattr(module, "sliding_window"):
            kwargs["sliding_window"] = module.sliding_window
        kwargs |= {"dropout": module.attention_dropout if module.training else 0.0, "scaling": module.scaling}
        y, weights = _interface(module)(module, _heads_first(q, batch), keys, values, attention_mask, **kwargs)
    return module.o_proj(y.reshape(batch, length, -1).contiguous()), weights


@torch.compiler.disable  # type: ignore[untyped-decorator]
def join_weights(module: Any) -> Tensor | None:
    """One matrix, of which the three weights become views, so it takes no more memory. Moving the model undoes it."""
    weights = [each.weight for each in (module.q_proj, module.k_proj, module.v_proj)]
    joined: Tensor | None = vars(module).get(JOINED)
    if joined is not None:
        first, second, third = (each.data_ptr() - joined.data_ptr() for each in weights)
        if (first, second, third) == (0, weights[0].nbytes, weights[0].nbytes + weights[1].nbytes):
            return joined
    kinds = {(type(each), each.dtype, each.device) for each in weights}
    if len(kinds) > 1 or type(weights[0]) is not torch.nn.Parameter or weights[0].is_meta:
        return None
    with torch.inference_mode(weights[0].is_inference()), torch.no_grad():
        joined = vars(module)[JOINED] = torch.cat(weights)
        for weight, view in zip(weights, joined.split([len(each) for each in weights]), strict=True):
            weight.data = view
    return joined


def part_weights(module: Any) -> None:
    if (joined := vars(module).pop(JOINED, None)) is not None:
        for weight in module.parameters():
            if weight.untyped_storage().data_ptr() == joined.data_ptr():
                with torch.inference_mode(weight.is_inference()):
                    weight.data = weight.data.clone()


def _project(seats: Seats, module: Any, x: Tensor) -> list[Tensor]:
    parts = module.q_proj, module.k_proj, module.v_proj
    if seats.has("qkv_projection"):
        if not are_unwatched(*parts) or (joined := join_weights(module)) is None:
            seats.fall_back("qkv_projection", *WATCHED)
        else:
            weight = joined.detach().requires_grad_() if _learns(parts) else joined  # For the guard to see.
            if (y := seats.offer("qkv_projection", x.flatten(0, 1), weight)) is not None:
                return list(y.split([len(each.weight) for each in parts], 1))
    return [each(x) for each in parts]


def _learns(parts: tuple[Any, ...]) -> bool:
    return torch.is_grad_enabled() and any(each.weight.requires_grad for each in parts)


def _norm_and_rotate(seats: Seats, module: Any, q: Tensor, k: Tensor, step: Step, batch: int) -> Any:
    norms = [module.q_norm, module.k_norm] if hasattr(module, "q_norm") else []
    spare = ("q", "k") if are_unwatched(module.q_proj, module.k_proj, *norms) else ()
    if step.table is None:
        for operator in ROTATING:
            seats.fall_back(operator, "step", "the layer did not get its angles from the model's rotary embedding")
    if norms:
        pair = None
        if are_unwatched(*norms) and norms[0].variance_epsilon == norms[1].variance_epsilon:
            settings = norms[0].weight, norms[1].weight, norms[0].variance_epsilon
            if step.table and (pair := seats.offer("qk_norm_rope", q, k, *settings, *step.table, overwrite=spare)):
                return pair
            pair = seats.offer("qk_norm", q, k, *settings, overwrite=spare)
        else:
            for operator in ("qk_norm_rope", "qk_norm"):
                seats.fall_back(operator, *WATCHED)
        q, k = pair or (norm(x.unflatten(0, (batch, -1))).flatten(0, 1) for norm, x in zip(norms, (q, k), strict=True))
    if step.table and (pair := seats.offer("rope", q, k, *step.table, overwrite=spare)):
        return pair
    turned = _source(module).apply_rotary_pos_emb(_heads_first(q, batch), _heads_first(k, batch), *step)
    return [each.transpose(1, 2).flatten(0, 1) for each in turned]


def _obstacle(module: Any, mask: Tensor | None, options: dict[str, Any]) -> str:
    """Why this is not plain causal attention. Only under sdpa does the lack of a mask promise that it is."""
    if module.config._attn_implementation != "sdpa":
        return "the model's attention implementation is not sdpa"
    if getattr(module, "sliding_window", None):
        return "the layer has a sliding window"
    if mask is not None:
        return "the call has a mask, as with padding, a static cache or a prompt that continues another"
    if options.get("is_causal") is False or not module.is_causal or (module.training and module.attention_dropout):
        return "the attention is not causal, or has dropout"
    return ""


def _interface(module: Any) -> Callable[..., Any]:
    source = _source(module)
    found: Callable[..., Any] = source.ALL_ATTENTION_FUNCTIONS.get_interface(
        module.config._attn_implementation, source.eager_attention_forward
    )
    return found


def _source(module: Any) -> Any:
    return sys.modules[type(module).__module__]


def _heads_first(x: Tensor, batch: int) -> Tensor:
    return torch.unflatten(x, 0, (batch, -1)).transpose(1, 2)
