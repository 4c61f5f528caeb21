"""Seats attention and the cache write in the layers that run on vLLM's FlashAttention backend."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from ..dispatch import Seats
from .conditions import UNKNOWN, first_reason, has_only_fields, is_vllm_class, seat_each

OPERATORS = ("attention", "attention_decode", "kv_cache_append")

_MASKS = ("mm_prefix_range_tensor", "mm_prefix_query_range_tensor", "rswa_prefix_lens")
_METADATA = {
    "num_actual_tokens", "max_query_len", "query_start_loc", "max_seq_len", "seq_lens", "block_table", "slot_mapping",
    "use_cascade", "common_prefix_len", "cu_prefix_query_lens", "prefix_kv_lens", "suffix_kv_lens",
    "max_dcp_context_kv_len", "dcp_context_kv_lens", "num_decode_reqs", "num_prefill_reqs", "num_decode_tokens",
    "num_prefill_tokens", "scheduler_metadata", "prefix_scheduler_metadata", "max_num_splits", "causal",
    "sliding_window", "rswa_window", "rswa_window_tensor", *_MASKS,
}  # fmt: skip


def seat(worker: Any, seats: Seats) -> dict[str, str]:
    # The later seat wraps the earlier, so of two kernels that take a batch the one accepted last gets it.
    in_order = sorted(filter(seats.has, OPERATORS), key=lambda operator: seats.kernels[operator][0].folder)
    return seat_each(seats, {operator: partial(_seat, worker, seats, operator) for operator in in_order})


def _seat(worker: Any, seats: Seats, operator: str) -> str:
    """Seat the operator in those layers that its contract covers, or return why there are none."""
    config = worker.vllm_config
    layers = [
        each for each in config.compilation_config.static_forward_context.values() if is_vllm_class(each, "Attention")
    ]
    reasons = [_layer_obstacle(layer, operator) for layer in layers]
    if all(reasons):
        return reasons[0] if reasons else "the model has no layer of plain attention"
    if reason := _server_obstacle(config, operator, seats):
        return reason
    for impl in [layer.impl for layer, reason in zip(layers, reasons, strict=True) if not reason]:
        if operator == "kv_cache_append":
            impl.do_kv_cache_update = partial(_append, seats, impl.do_kv_cache_update)
        else:
            impl.forward = partial(_attend, seats, operator, impl.scale, impl.forward)
    return ""


def _layer_obstacle(layer: Any, operator: str) -> str:
    impl = layer.impl
    if not is_vllm_class(impl, "FlashAttentionImpl"):
        return f"vLLM runs {type(impl).__name__} here, and only its FlashAttention backend has a seat"
    on_cache = {
        "the layers are no decoder's": impl.attn_type != "decoder",
        "the KV cache is quantised": impl.kv_cache_dtype not in ("auto", "float16", "bfloat16"),
        "keys and values have different sizes": layer.head_size != layer.head_size_v,
    }
    on_scores = {
        "the layers have a sliding window": impl.sliding_window != (-1, -1),
        "the layers have attention sinks": impl.sinks is not None,
        "the layers have ALiBi": impl.alibi_slopes is not None,
        "the layers cap their scores": impl.logits_soft_cap,
    }
    return first_reason(on_cache if operator == "kv_cache_append" else on_cache | on_scores)


def _server_obstacle(config: Any, operator: str, seats: Seats) -> str:
    from vllm.v1.attention.backends.flash_attn import FlashAttentionMetadata

    parallel, length = config.parallel_config, config.model_config.max_model_len
    is_split = max(parallel.decode_context_parallel_size, parallel.prefill_context_parallel_size) > 1
    checked = max(kernel.checked.sizes.get("context", length) for kernel in seats.kernels[operator])
    # Such a graph is captured with one query for each request, and replayed for prompts too.
    mixes_in_graphs = config.compilation_config.cudagraph_mode.mixed_mode().name == "FULL"
    return first_reason(
        {
            UNKNOWN: not has_only_fields(FlashAttentionMetadata, _METADATA),
            "context parallelism is on": is_split,
            f"it was checked up to {checked} tokens, and --max-model-len is {length}": length > checked,
            "cudagraph_mode FULL replays one graph for prompts and decoding": (
                operator == "attention_decode" and mixes_in_graphs
            ),
        }
    )


def _halves(cache: Tensor) -> tuple[Tensor, ...]:
    """Split vLLM's [blocks, heads, tokens, K beside V] into two views in the contract's order."""
    return cache.transpose(1, 2).chunk(2, -1)


def _append(
    seats: Seats, stock: Callable[..., None], layer: Any, key: Tensor, value: Tensor, cache: Tensor, slots: Tensor
) -> None:
    rows = len(slots)  # Keys and values are padded to a graph's size, and the slots may not be.
    if cache.dim() != 4 or not seats.try_call("kv_cache_append", key[:rows], value[:rows], *_halves(cache), slots):
        stock(layer, key, value, cache, slots)


def _attend(
    seats: Seats,
    operator: str,
    scale: float,
    stock: Callable[..., Tensor],
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cache: Tensor,
    batch: Any,
    output: Tensor,
    **fused: Tensor | None,
) -> Tensor:
    """Attend by a kernel if one takes the call. `batch` is None while vLLM measures its memory."""
    if batch is not None and (operator == "attention" or _is_decode(batch)):
        if reason := _call_obstacle(cache, batch, fused):
            seats.fall_back(operator, reason, reason)
        else:
            rows, starts = batch.num_actual_tokens, [batch.query_start_loc] * (operator == "attention")
            arguments = query[:rows], *_halves(cache), batch.block_table, *starts, batch.seq_lens, scale
            if seats.try_call(operator, *arguments, out=output[:rows]) is not None:
                return output
    return stock(layer, query, key, value, cache, batch, output, **fused)


def _is_decode(batch: Any) -> bool:
    return bool(batch.max_query_len == 1 and batch.num_actual_tokens == len(batch.seq_lens))


def _call_obstacle(cache: Tensor, batch: Any, fused: dict[str, Tensor | None]) -> str:
    has_mask = batch.causal is not True or any(getattr(batch, name, None) is not None for name in _MASKS)
    return first_reason(
        {
            UNKNOWN: cache.dim() != 4 or len(batch.block_table) != len(batch.seq_lens),
            "vLLM chose cascade attention for a shared prefix": getattr(batch, "use_cascade", False),
            "the mask is not plainly causal": has_mask
            or getattr(batch, "sliding_window", None) not in (None, (-1, -1)),
            "vLLM fuses quantisation into attention": any(each is not None for each in fused.values()),
        }
    )
