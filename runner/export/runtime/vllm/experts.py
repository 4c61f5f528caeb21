"""Seats the router and the experts, which lie inside an operator that vLLM's compiler does not look into."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..dispatch import Seats
from .conditions import first_reason, is_vllm_class, seat_each

OPERATORS = ("moe_router", "moe_layer")

Routing = tuple[Tensor, Tensor]


def seat(worker: Any, seats: Seats) -> dict[str, str]:
    def seat_router(layer: Any) -> None:
        router, ids = layer.router, torch.int64 if _runs_on_triton(layer) else torch.int32
        router._compute_routing = partial(_route, seats, router.top_k, router.renormalize, ids, router._compute_routing)

    def seat_experts(layer: Any) -> None:
        experts = layer.routed_experts
        experts.forward_modular = partial(_mix, seats, experts, experts.forward_modular)

    places = {
        "moe_router": partial(_seat, worker, _router_obstacle, seat_router),
        "moe_layer": partial(_seat, worker, _experts_obstacle, seat_experts),
    }
    return seat_each(seats, places)


def _seat(worker: Any, why_not: Callable[[Any], str], take: Callable[[Any], None]) -> str:
    config = worker.vllm_config
    layers = [
        each for each in config.compilation_config.static_forward_context.values() if is_vllm_class(each, "MoERunner")
    ]
    parallel = config.parallel_config
    spreads = (
        parallel.enable_expert_parallel or parallel.data_parallel_size * parallel.prefill_context_parallel_size > 1
    )
    reason = first_reason(
        {
            "the model has no layer of experts that the package knows": not layers,
            "experts or tokens are spread over several ranks": spreads,
            "vLLM routes and runs the experts in one kernel": any(
                layer.routed_experts.quant_method.is_monolithic for layer in layers
            ),
        }
    ) or next(filter(None, map(why_not, layers)), "")
    for layer in () if reason else layers:
        take(layer)
    return reason


def _runs_on_triton(layer: Any) -> bool:
    """Return whether the experts use Triton, which keeps the checkpoint's weights and takes ids of either width."""
    method = layer.routed_experts.quant_method
    return is_vllm_class(method, "UnquantizedFusedMoEMethod") and method.unquantized_backend.name == "TRITON"


def _router_obstacle(layer: Any) -> str:
    router = layer.router
    is_plain = is_vllm_class(router, "FusedTopKRouter") or (
        is_vllm_class(router, "CPURouter") and not (router.use_grouped_topk or router.custom_routing_function)
    )
    return "" if is_plain and router.scoring_func == "softmax" else "the router is not a softmax and a top k"


def _experts_obstacle(layer: Any) -> str:
    experts = layer.routed_experts
    if not _runs_on_triton(layer):
        return "the experts' weights are quantised, or rearranged for another backend than Triton"
    is_altered = any(each is not None for each in (experts.swiglu_limit, experts.swiglu_alpha, experts.swiglu_beta))
    return first_reason(
        {
            "the activation is not plain SwiGLU": is_altered or experts.activation.name != "SILU",
            "the experts have biases": experts.moe_config.has_bias,
            "the router's weights apply before the experts": experts.apply_router_weight_on_input,
            "the layer has shared experts": layer._shared_experts is not None,
            "this rank does not hold every expert": len(experts.w13_weight) != experts.global_num_experts,
        }
    )


def _route(
    seats: Seats,
    k: int,
    renormalize: bool,
    usual_ids: torch.dtype,
    stock: Callable[..., Routing],
    hidden: Tensor,
    logits: Tensor,
    asked_ids: torch.dtype | None,
    **rest: Any,
) -> Routing:
    if (routing := seats.try_call("moe_router", logits, k, renormalize, overwrite=["logits"])) is None:
        return stock(hidden, logits, asked_ids, **rest)
    weights, ids = routing
    return weights.contiguous(), ids.to(asked_ids or usual_ids).contiguous()


def _mix(
    seats: Seats,
    experts: Any,
    stock: Callable[..., Tensor],
    x: Tensor,
    topk_weights: Tensor,
    topk_ids: Tensor,
    **rest: Any,
) -> Tensor:
    weights = experts.w13_weight.data, experts.w2_weight.data
    if topk_weights.dtype != torch.float32 or topk_ids.dtype not in (torch.int32, torch.int64):
        seats.fall_back("moe_layer", "dtype", f"the router gives {topk_weights.dtype} and {topk_ids.dtype}")
    elif (y := seats.try_call("moe_layer", x, *weights, topk_weights, topk_ids)) is not None:
        dense: Tensor = y.contiguous()  # The compiled code that follows assumes it.
        return dense
    return stock(x, topk_weights, topk_ids, **rest)
