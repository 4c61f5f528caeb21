"""Seats attention and the cache write in the layers that run on vLLM's FlashAttention or Triton backend."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from ..dispatch import PLAIN, Kernel, Seats
from .conditions import UNKNOWN, first_reason, has_only_fields, is_vllm_class, seat_each

_WITH_FEATURES = ("attention_extended", "attention_fp8")
_WITH_THE_WRITE = ("kv_cache_append+attention", "kv_cache_append+attention_decode")
OPERATORS = ("attention", "attention_decode", *_WITH_FEATURES, "kv_cache_append", *_WITH_THE_WRITE)

_BACKENDS = {
    "FlashAttentionImpl": ("vllm.v1.attention.backends.flash_attn", "FlashAttentionMetadata"),
    "TritonAttentionImpl": ("vllm.v1.attention.backends.triton_attn", "TritonAttentionMetadata"),
}
"""The module of each backend, and the class that describes its batches. Both lay their caches out alike."""
_MASKS = ("mm_prefix_range_tensor", "mm_prefix_query_range_tensor", "rswa_prefix_lens")
_METADATA = {
    "num_actual_tokens", "max_query_len", "query_start_loc", "max_seq_len", "seq_lens", "block_table", "slot_mapping",
    "use_cascade", "common_prefix_len", "cu_prefix_query_lens", "prefix_kv_lens", "suffix_kv_lens",
    "max_dcp_context_kv_len", "dcp_context_kv_lens", "num_decode_reqs", "num_prefill_reqs", "num_decode_tokens",
    "num_prefill_tokens", "scheduler_metadata", "prefix_scheduler_metadata", "max_num_splits", "causal",
    "sliding_window", "rswa_window", "rswa_window_tensor", "mm_prefix_range", "seq_threshold_3D",
    "num_par_softmax_segments", "softmax_segm_output", "softmax_segm_max", "softmax_segm_expsum", *_MASKS,
}  # fmt: skip


def seat(worker: Any, seats: Seats) -> dict[str, str]:
    # The later seat wraps the earlier, so of two kernels that take a batch a fusion gets it, or the one accepted last.
    in_order = sorted(filter(seats.has, OPERATORS), key=lambda each: ("+" in each, seats.kernels[each][0].folder))
    return seat_each(seats, {operator: partial(_seat, worker, seats, operator) for operator in in_order})


def layers_of(config: Any) -> list[Any]:
    return [
        each for each in config.compilation_config.static_forward_context.values() if is_vllm_class(each, "Attention")
    ]


def takes_the_write(seats: Seats) -> bool:
    """Return whether the write goes with attention. It cannot also go with what precedes it, so the latest decides."""
    writers = [kernels[0] for operator, kernels in seats.kernels.items() if "+" in operator and kernels[0].written]
    return bool(writers) and max(writers, key=lambda kernel: kernel.folder).operator in _WITH_THE_WRITE


def write_obstacle(config: Any, layer: Any, seats: Seats) -> str:
    """Say why this layer's cache write cannot become part of a fusion, or return an empty string."""
    return _layer_obstacle(layer, "kv_cache_append", seats) or first_reason(
        {
            "the layers read the caches of others": layer.kv_sharing_target_layer_name is not None,
            "context parallelism is on": _is_split(config),
        }
    )


def _seat(worker: Any, seats: Seats, operator: str) -> str:
    """Seat the operator in those layers that one of its kernels covers, or return why there are none."""
    config = worker.vllm_config
    layers = layers_of(config)
    reasons = [_layer_obstacle(layer, operator, seats) for layer in layers]
    if operator in _WITH_THE_WRITE:
        if not takes_the_write(seats):
            return "a kernel that was accepted later fuses the cache write with what comes before it"
        reasons = [
            reason or write_obstacle(config, layer, seats) for layer, reason in zip(layers, reasons, strict=True)
        ]
    if all(reasons):
        return reasons[0] if reasons else "the model has no layer of plain attention"
    impls = [layer.impl for layer, reason in zip(layers, reasons, strict=True) if not reason]
    if reason := _server_obstacle(config, operator, seats, {type(impl).__name__ for impl in impls}):
        return reason
    for impl in impls:
        if operator == "kv_cache_append":
            impl.do_kv_cache_update = partial(_append, seats, impl.do_kv_cache_update)
        elif operator in _WITH_THE_WRITE:
            if impl.do_kv_cache_update is not _postponed:
                impl.forward = partial(_write_and_attend, impl.do_kv_cache_update, impl.forward)
                impl.do_kv_cache_update = _postponed
            impl.forward = partial(_attend, seats, operator, impl, impl.forward)
        else:
            impl.forward = partial(_attend, seats, operator, impl, impl.forward)
    return ""


def _layer_obstacle(layer: Any, operator: str, seats: Seats) -> str:
    impl = layer.impl
    if not is_vllm_class(impl, *_BACKENDS):
        return f"vLLM runs {type(impl).__name__} here, and only its FlashAttention and Triton backends have a seat"
    if reason := _cache_obstacle(layer, operator):
        return reason
    if operator == "kv_cache_append":
        return ""
    uncovered = [_kernel_obstacle(kernel, impl) for kernel in seats.kernels[operator]]
    return first_reason(
        {
            "the layers have ALiBi": impl.alibi_slopes is not None,
            "the layers attend in chunks": getattr(impl, "chunk_lookback", -1) != -1,
            "the window is not causal": impl.sliding_window[1] > 0,
            uncovered[0]: all(uncovered),
            "the sinks do not have the model's dtype": impl.sinks is not None and impl.sinks.dtype != layer.dtype,
        }
    )


def _cache_obstacle(layer: Any, operator: str) -> str:
    impl = layer.impl
    if operator == "attention_fp8":
        on_format = {
            "the KV cache is not FP8 e4m3": impl.kv_cache_dtype not in ("fp8", "fp8_e4m3"),
            "vLLM does not quantise the queries here": layer.query_quant is None,
            "the cache has a scale for each head": any(each.numel() != 1 for each in _scales(layer)),
        }
    else:
        on_format = {"the KV cache is quantised": impl.kv_cache_dtype not in ("auto", "float16", "bfloat16")}
    return first_reason(
        {
            "the layers are no decoder's": impl.attn_type != "decoder",
            "keys and values have different sizes": layer.head_size != layer.head_size_v,
            **on_format,
        }
    )


def _kernel_obstacle(kernel: Kernel, impl: Any) -> str:
    """Name a feature of the layer that the kernel lacks. A plain operator's kernel is for one window, or for none."""
    window, declared = _window(impl), kernel.variants.get("sliding_window", 0)

    def lacks(feature: str) -> bool:
        return feature not in kernel.arguments or feature in kernel.without

    return first_reason(
        {
            f"the layers have no sliding window of {declared}": declared and declared != window,
            "the layers have a sliding window": window and not declared and lacks("window"),
            "the layers have attention sinks": impl.sinks is not None and lacks("sinks"),
            "the layers cap their scores": impl.logits_soft_cap and lacks("soft_cap"),
        }
    )


def _window(impl: Any) -> int:
    """Count the keys that a query sees, or 0 for all. vLLM counts those before the query's own, or -1."""
    return int(impl.sliding_window[0]) + 1


def _scales(layer: Any) -> tuple[Tensor, ...]:
    return layer._q_scale, layer._k_scale, layer._v_scale


def _server_obstacle(config: Any, operator: str, seats: Seats, backends: Iterable[str]) -> str:
    records = [getattr(import_module(module), name) for module, name in map(_BACKENDS.__getitem__, backends)]
    length = config.model_config.max_model_len
    checked = max(kernel.checked.sizes.get("context", length) for kernel in seats.kernels[operator])
    # Such a graph is captured with one query for each request, and replayed for prompts too.
    mixes_in_graphs = config.compilation_config.cudagraph_mode.mixed_mode().name == "FULL"
    return first_reason(
        {
            UNKNOWN: not all(has_only_fields(record, _METADATA) for record in records),
            "context parallelism is on": _is_split(config),
            f"it was checked up to {checked} tokens, and --max-model-len is {length}": length > checked,
            "cudagraph_mode FULL replays one graph for prompts and decoding": (
                _is_for_decode(operator) and mixes_in_graphs
            ),
        }
    )


def _is_split(config: Any) -> bool:
    parallel = config.parallel_config
    return bool(max(parallel.decode_context_parallel_size, parallel.prefill_context_parallel_size) > 1)


def _is_for_decode(operator: str) -> bool:
    return operator.endswith("attention_decode")


def halves(cache: Tensor) -> tuple[Tensor, ...]:
    """Split vLLM's [blocks, heads, tokens, K beside V] into two views in the contract's order."""
    return cache.transpose(1, 2).chunk(2, -1)


def _append(
    seats: Seats, stock: Callable[..., None], layer: Any, key: Tensor, value: Tensor, cache: Tensor, slots: Tensor
) -> None:
    rows = len(slots)  # Keys and values are padded to a graph's size, and the slots may not be.
    if cache.dim() != 4 or not seats.try_call("kv_cache_append", key[:rows], value[:rows], *halves(cache), slots):
        stock(layer, key, value, cache, slots)


def _postponed(*arguments: Any) -> None:
    """Leave the write to attention, which is given the same keys and values."""


def _write_and_attend(
    write: Callable[..., None],
    attend: Callable[..., Tensor],
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cache: Tensor,
    batch: Any,
    output: Tensor,
    **fused: Tensor | None,
) -> Tensor:
    """Do both in turn, for a batch that no fusion has taken."""
    if batch is not None:
        write(layer, key, value, cache, batch.slot_mapping)
    return attend(layer, query, key, value, cache, batch, output, **fused)


def _attend(
    seats: Seats,
    operator: str,
    impl: Any,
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
    if batch is not None and (not _is_for_decode(operator) or _is_decode(batch)):
        if reason := _call_obstacle(impl, cache, batch, fused):
            seats.fall_back(operator, reason, reason)
        else:
            rows, window = batch.num_actual_tokens, _window(impl)
            arguments = query[:rows], *_arguments(operator, impl, layer, cache, batch, output.dtype)
            if operator in _WITH_THE_WRITE:
                q, k_cache, v_cache, *rest = arguments
                arguments = q, key[:rows], value[:rows], k_cache, v_cache, batch.slot_mapping[:rows], *rest
            variants = {"sliding_window": window} if window and operator not in _WITH_FEATURES else PLAIN
            if seats.try_call(operator, *arguments, out=output[:rows], variants=variants) is not None:
                return output
    return stock(layer, query, key, value, cache, batch, output, **fused)


def _arguments(operator: str, impl: Any, layer: Any, cache: Tensor, batch: Any, dtype: torch.dtype) -> list[Any]:
    """List the operator's arguments after q. Each tensor is a view, so nothing is launched."""
    is_fp8 = operator == "attention_fp8"
    caches = halves(cache.view(torch.float8_e4m3fn) if is_fp8 else cache)
    starts = [batch.query_start_loc] * (not _is_for_decode(operator))
    arguments = [*caches, batch.block_table, *starts, batch.seq_lens, impl.scale]
    if operator in _WITH_FEATURES:
        arguments += [_window(impl), float(impl.logits_soft_cap), None if impl.sinks is None else impl.sinks.detach()]
    if is_fp8:
        arguments += [*(each.detach().view(1) for each in _scales(layer)), dtype]
    return arguments


def _is_decode(batch: Any) -> bool:
    return bool(batch.max_query_len == 1 and batch.num_actual_tokens == len(batch.seq_lens))


def _call_obstacle(impl: Any, cache: Tensor, batch: Any, fused: dict[str, Tensor | None]) -> str:
    has_mask = batch.causal is not True or any(getattr(batch, name, None) is not None for name in _MASKS)
    return first_reason(
        {
            UNKNOWN: cache.dim() != 4 or len(batch.block_table) != len(batch.seq_lens),
            "vLLM chose cascade attention for a shared prefix": getattr(batch, "use_cascade", False),
            "the mask is not plainly causal": has_mask,
            "the batch has another window than the layer": (
                getattr(batch, "sliding_window", None) not in (None, impl.sliding_window)
            ),
            "vLLM fuses quantisation into attention": any(each is not None for each in fused.values()),
        }
    )
