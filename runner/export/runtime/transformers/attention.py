"""Replaces an attention module's forward pass. Until attention, tensors are [batch, length, heads, head_dim]."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.generation.continuous_batching import PagedAttentionCache

from ..dispatch import Seats
from . import paged_cache, paging
from .modules import CANNOT_BYPASS, can_bypass, is_fp8
from .step import Step

JOINED = "_qkv_weight"
_ROTATIONS = ("rope", "qk_norm_rope")
ROTATING = (*_ROTATIONS, *paged_cache.AFTER_ROTATING)
WITH_NORMS = ("qk_norm", "qk_norm_rope", "qk_norm_rope+kv_cache_append")
_PAGED = ("attention_decode", "kv_cache_append")
OPERATORS = (*_ROTATIONS, *paged_cache.OPERATORS, "qk_norm", "qkv_projection")

Pair = tuple[Tensor, Tensor]


def forward(
    seats: Seats,
    block_tokens: int,
    module: Any,
    hidden_states: Tensor,
    position_embeddings: Pair,
    attention_mask: Tensor | None = None,
    past_key_values: Any = None,
    projected: Sequence[Tensor] = (),
    projects: bool = True,
    **kwargs: Any,
) -> tuple[Tensor, Tensor | None]:
    """Run the module. `projected` holds q, k and v if a fusion with the norm has made them already.

    Without `projects` it stops before `o_proj`, which a fusion with the next norm may take.
    """
    batch, length, _ = hidden_states.shape
    step = position_embeddings if isinstance(position_embeddings, Step) else Step(position_embeddings)
    projected = projected or _project(seats, module, hidden_states)
    q, k, v = (each.reshape(batch, length, -1, module.head_dim) for each in projected)
    feature, is_paged = _feature(module, kwargs), isinstance(kwargs.get("cache"), PagedAttentionCache)
    q, rotated = _norm_and_rotate(seats, module, q, k, v, step, kwargs if is_paged and not feature else None)
    k = k if rotated is None else rotated  # Once the keys are written, attention reads them from the cache.
    y, weights, keys, values = None, None, k.transpose(1, 2), v.transpose(1, 2)
    if not is_paged:
        obstacle = feature or _obstacle(module, attention_mask, kwargs)
        if length == 1 and past_key_values is not None:
            y, keys, values = _decode(seats, module, q, k, v, past_key_values, step, block_tokens, obstacle)
        else:
            if past_key_values is not None:
                keys, values = past_key_values.update(keys, values, module.layer_idx)
            obstacle = obstacle or ("" if keys.shape[2] == length else "the cache holds more than this prompt")
            y = _prefill(seats, module, q, k, v, obstacle)
    elif feature:
        for operator in paged_cache.OPERATORS:
            seats.fall_back(operator, feature, feature)
    elif seats.has(*paged_cache.OPERATORS):
        new = None if rotated is None else (k[0], v[0])
        y, kwargs["cache"] = paged_cache.attend(seats, module, q[0], new, step, kwargs)

    if y is None:
        if hasattr(module, "sliding_window"):
            kwargs["sliding_window"] = module.sliding_window
        kwargs |= {"dropout": module.attention_dropout if module.training else 0.0, "scaling": module.scaling}
        y, weights = _interface(module)(module, q.transpose(1, 2), keys, values, attention_mask, **kwargs)
    y = y.reshape(batch, length, -1).contiguous()
    return module.o_proj(y) if projects else y, weights


def projections(module: Any) -> tuple[Any, Any, Any]:
    return module.q_proj, module.k_proj, module.v_proj


@torch.compiler.disable  # type: ignore[untyped-decorator]
def join_weights(module: Any) -> Tensor | None:
    """Make the three weights views of one matrix, which takes no more memory. Moving the model undoes it."""
    weights = [each.weight for each in projections(module)]
    joined: Tensor | None = vars(module).get(JOINED)
    if joined is not None and _are_views_of(joined, weights):
        return joined
    kinds = {(type(each), each.dtype, each.device) for each in weights}
    if len(kinds) > 1 or type(weights[0]) is not torch.nn.Parameter or weights[0].is_meta:
        return None
    first, height = weights[0].data, sum(map(len, weights))
    if first.untyped_storage().nbytes() == sum(each.nbytes for each in weights) and not first.storage_offset():
        joined = first.as_strided((height, first.shape[1]), (first.shape[1], 1))
        if _are_views_of(joined, weights):  # Another model that shares these weights has joined them.
            vars(module)[JOINED] = joined
            return joined
    with torch.inference_mode(weights[0].is_inference()), torch.no_grad():
        joined = vars(module)[JOINED] = torch.cat(weights)
        for weight, view in zip(weights, joined.split([len(each) for each in weights]), strict=True):
            weight.data = view
    return joined


def guarded_weight(module: Any) -> Tensor | None:
    """Return the joined weight, needing gradients if its parts do, or None if the projections cannot be bypassed."""
    parts = projections(module)
    if not can_bypass(*parts) or (joined := join_weights(module)) is None:
        return None
    learns = torch.is_grad_enabled() and any(each.weight.requires_grad for each in parts)
    weight: Tensor = joined.detach().requires_grad_() if learns else joined
    return weight


def split(module: Any, qkv: Tensor) -> Sequence[Tensor]:
    return torch.split(qkv, [len(each.weight) for each in projections(module)], 1)


def separate_weights(module: Any) -> None:
    if (joined := vars(module).pop(JOINED, None)) is not None:
        for weight in module.parameters():
            if weight.untyped_storage().data_ptr() == joined.data_ptr():
                with torch.inference_mode(weight.is_inference()):
                    weight.data = weight.data.clone()


def _are_views_of(joined: Tensor, weights: Sequence[Tensor]) -> bool:
    first, second, third = (each.data_ptr() - joined.data_ptr() for each in weights)
    is_dense = all(each.is_contiguous() for each in weights)
    return is_dense and (first, second, third) == (0, weights[0].nbytes, weights[0].nbytes + weights[1].nbytes)


def _project(seats: Seats, module: Any, x: Tensor) -> Sequence[Tensor]:
    if seats.has("qkv_projection") and not is_fp8(module.q_proj):
        if (weight := guarded_weight(module)) is None:
            seats.fall_back("qkv_projection", *CANNOT_BYPASS)
        elif (y := seats.try_call("qkv_projection", x.flatten(0, 1), weight)) is not None:
            return split(module, y)
    return [each(x) for each in projections(module)]


def _prefill(seats: Seats, module: Any, q: Tensor, k: Tensor, v: Tensor, obstacle: str) -> Any:
    if obstacle:
        seats.fall_back("attention_prefill", obstacle, obstacle)
    elif seats.has("attention_prefill"):
        starts = q.shape[1] * torch.arange(len(q) + 1, dtype=torch.int32, device=q.device)
        return seats.try_call("attention_prefill", *_packed(q, k, v), starts, starts, module.scaling)
    return None


def _decode(
    seats: Seats, module: Any, q: Tensor, k: Tensor, v: Tensor, cache: Any, step: Step, block_tokens: int, obstacle: str
) -> tuple[Any, ...]:
    """Append one token and attend. Return a kernel's result or None, and then all the keys and values."""
    index = module.layer_idx
    if seats.has(*_PAGED) and not (obstacle := obstacle or paging.obstacle(cache, index)):
        pages = paging.append(seats, cache.layers[index], k[:, 0], v[:, 0], step, block_tokens)
        return seats.try_call("attention_decode", q[:, 0], *pages.paged, module.scaling), *pages.views
    for operator in _PAGED:
        seats.fall_back(operator, obstacle, obstacle)
    return None, *cache.update(k.transpose(1, 2), v.transpose(1, 2), index)


def _norm_and_rotate(
    seats: Seats, module: Any, q: Tensor, k: Tensor, v: Tensor, step: Step, paged: dict[str, Any] | None
) -> tuple[Tensor, Tensor | None]:
    """Return q and k. Under continuous batching a fusion may write k and v to the cache, and k is then None."""
    norms = [module.q_norm, module.k_norm] if hasattr(module, "q_norm") else []

    def overwritable() -> tuple[str, ...]:
        return ("q", "k") if can_bypass(module.q_proj, module.k_proj, *norms) else ()

    def try_call(operator: str, *rest: Any) -> Pair | None:
        if not seats.has(operator):
            return None
        pair = seats.try_call(operator, *_packed(q, k), *rest, overwrite=overwritable())
        return None if pair is None else (pair[0].reshape(q.shape), pair[1].reshape(k.shape))

    def try_to_write(operator: str, *rest: Any) -> tuple[Tensor, None] | None:
        if not (paged and seats.has(fusion := f"{operator}+kv_cache_append")):
            return None
        arguments = *_packed(q, k), *rest, v[0]
        y = paged_cache.rotate_and_write(seats, fusion, module, arguments, step, paged, overwrite=overwritable())
        return None if y is None else (y.reshape(q.shape), None)

    if step.table is None and seats.has(*ROTATING):
        for operator in ROTATING:
            seats.fall_back(operator, "step", "the layer did not get its angles from the model's rotary embedding")
    pair, settings = None, None
    if norms and seats.has(*WITH_NORMS):
        if can_bypass(*norms) and norms[0].variance_epsilon == norms[1].variance_epsilon:
            settings = norms[0].weight, norms[1].weight, norms[0].variance_epsilon
        else:
            for operator in WITH_NORMS:
                seats.fall_back(operator, *CANNOT_BYPASS)
    if settings:
        rest = (*settings, *step.table) if step.table else ()
        if rest and (done := try_to_write("qk_norm_rope", *rest) or try_call("qk_norm_rope", *rest)):
            return done
        pair = try_call("qk_norm", *settings)
    if norms:
        q, k = pair or (norms[0](q), norms[1](k))
    if step.table and (done := try_to_write("rope", *step.table) or try_call("rope", *step.table)):
        return done
    rotated: Pair = _source(module).apply_rotary_pos_emb(q, k, *step, unsqueeze_dim=2)
    return rotated


def _feature(module: Any, options: dict[str, Any]) -> str:
    """Name what the layer, or this call, adds to plain attention. No mask shows sinks or a cap."""
    if getattr(module, "sliding_window", None) or options.get("sliding_window"):
        return "the layer has a sliding window"
    if getattr(module, "sinks", None) is not None or options.get("s_aux") is not None:
        return "the layer has attention sinks"
    if getattr(module, "attn_logit_softcapping", None) or options.get("softcap"):
        return "the layer caps its scores"
    return ""


def _obstacle(module: Any, mask: Tensor | None, options: dict[str, Any]) -> str:
    """Say why this is not plain causal attention. Only under sdpa does the lack of a mask promise that it is."""
    if module.config._attn_implementation != "sdpa":
        return "the model's attention implementation is not sdpa"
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


def _packed(*tensors: Tensor) -> list[Tensor]:
    return [each.flatten(0, 1) for each in tensors]
