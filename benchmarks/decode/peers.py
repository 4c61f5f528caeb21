"""The code that vLLM runs at each seat of a change, and Liger's and torch.compile's where they have any.

Each peer takes the operator's arguments. This needs vLLM and liger-kernel.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from vllm import _custom_ops, ir
from vllm.model_executor.layers.activation import SiluAndMul
from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts
from vllm.model_executor.layers.fused_moe.router.fused_topk_router import fused_topk
from vllm.model_executor.layers.rotary_embedding import RotaryEmbedding
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p
from vllm.v1.worker.gpu.sample.gumbel import apply_temperature, gumbel_sample
from vllm.vllm_flash_attn import flash_attn_varlen_func, get_scheduler_metadata

from benchmarks.decode.layers import ATTENTION, MLP, OUTPUT, QKV, Layers
from kernels.contract import Kernel
from kernels.targets import BLOCK_TOKENS

_COMBINED = {"combo_kernels": True, "benchmark_combo_kernel": True}
_SPLITS_IN_A_GRAPH = 32
"""These two are vLLM's settings for Inductor, and for FlashAttention in a CUDA graph."""


def of(operator: str, layers: Layers) -> dict[str, Kernel]:
    if operator == ATTENTION:
        return {"vLLM": _flash_attention(layers)}
    if operator == "sampling":
        return {"vLLM": _sampler(layers)}
    if operator == "moe_layer":
        return {"vLLM": fused_experts}
    if operator == "moe_router":
        return {"vLLM": partial(fused_topk, layers.x), "torch.compile": torch.compile(_route, dynamic=False)}
    native, liger = _native(), _liger(layers)
    functions: dict[str, Kernel] = {QKV: _heads, OUTPUT: _output, MLP: _mlp, "add_rms_norm": _add_and_normalise}
    function = functions[operator]
    # vLLM compiles once for every number of tokens. By default torch.compile specialises on the shape.
    compiled: Kernel = partial(torch.compile(function, options=dict(_COMBINED)), native)
    peers: dict[str, Kernel] = {
        "torch.compile": partial(torch.compile(function, dynamic=False), native),
        "vLLM": partial(_for_any_tokens, compiled, len(layers.x)),
        "Liger": partial(function, liger),
    }
    one = layers.x.new_ones((), dtype=torch.float32)
    wraps: dict[str, Kernel] = {QKV: partial(_with_the_write, one), MLP: _with_one_weight}
    return {name: partial(wraps[operator], each) if operator in wraps else each for name, each in peers.items()}


def _for_any_tokens(compiled: Callable[..., Any], tokens: int, *args: Any) -> Any:
    """Mark the tokens as dynamic, on aliases, so that no other peer is compiled in that way."""

    def marked(each: Any) -> Any:
        if isinstance(each, Tensor) and len(each) == tokens:
            torch._dynamo.maybe_mark_dynamic(each := each.detach(), 0)
        return each

    return compiled(*map(marked, args))


def _native() -> SimpleNamespace:
    norm, add_norm = (each.impls["native"].impl_fn for each in (ir.ops.rms_norm, ir.ops.fused_add_rms_norm))

    def rope(q: Tensor, k: Tensor, positions: Tensor, cos_sin: Tensor) -> Any:
        return RotaryEmbedding.forward_static(positions, q, k, q.shape[-1], q.shape[-1], cos_sin, True)

    return SimpleNamespace(norm=norm, add_norm=add_norm, activate=SiluAndMul.forward_native, rope=rope)


def _liger(layers: Layers) -> SimpleNamespace:
    def function(name: str) -> Any:
        return getattr(import_module("liger_kernel.ops"), f"Liger{name}Function").apply

    # A model gathers the angles once for all its layers.
    cos, sin = (half.repeat(1, 2)[None] for half in layers.cos_sin[layers.positions].chunk(2, 1))
    rotate, silu_mul = function("Rope"), function("SiLUMul")

    def rope(q: Tensor, k: Tensor, *tables: Tensor) -> Any:
        return [each[0].transpose(0, 1) for each in rotate(q.transpose(0, 1)[None], k.transpose(0, 1)[None], cos, sin)]

    return SimpleNamespace(
        norm=function("RMSNorm"),
        add_norm=function("FusedAddRMSNorm"),
        activate=lambda both: silu_mul(*both.chunk(2, 1)),
        rope=rope,
    )


def _add_and_normalise(ops: SimpleNamespace, *args: Any) -> Any:
    return ops.add_norm(*args)


def _output(ops: SimpleNamespace, x: Tensor, weight: Tensor, *norm: Any) -> Any:
    return ops.add_norm(functional.linear(x, weight), *norm)


def _mlp(ops: SimpleNamespace, x: Tensor, w_gate_up: Tensor, w_down: Tensor, *norm: Any) -> Any:
    return ops.add_norm(functional.linear(ops.activate(functional.linear(x, w_gate_up)), w_down), *norm)


def _with_one_weight(mlp: Kernel, x: Tensor, w_gate: Tensor, w_up: Tensor, *rest: Any) -> Any:
    return mlp(x, w_gate._base, *rest)


def _heads(
    ops: SimpleNamespace, x: Tensor, weight: Tensor, heads: list[int], norms: list[Tensor], eps: float, *angles: Tensor
) -> Any:
    q, k, v = functional.linear(x, weight.flatten(0, 1)).unflatten(1, weight.shape[:2]).split(heads, 1)
    return *ops.rope(ops.norm(q, norms[0], eps), ops.norm(k, norms[1], eps), *angles), v


def _with_the_write(one: Tensor, heads: Callable[..., Any], x: Tensor, *args: Any) -> Any:
    """The write lies outside vLLM's compiled graph, and every peer gets vLLM's kernel for it."""
    weights, norms, (eps, positions, cos_sin, *cache) = args[:3], list(args[3:5]), args[5:]
    q, k, v = heads(x, weights[0]._base, list(map(len, weights)), norms, eps, positions, cos_sin)
    _custom_ops.reshape_and_cache_flash(k, v, *cache, "auto", one, one)
    return q


def _route(logits: Tensor, k: int, renormalize: bool) -> Any:
    weights, experts = logits.float().softmax(1).topk(k)
    return weights / weights.sum(1, keepdim=True), experts


def _flash_attention(layers: Layers) -> Kernel:
    """FlashAttention 3, as a CUDA graph holds it. vLLM plans its splits once for all layers, which is not timed."""
    model, requests, longest = layers.model, len(layers.x), layers.table.shape[1] * BLOCK_TOKENS
    starts = torch.arange(requests + 1, dtype=torch.int32, device="cuda")
    shared = {"cu_seqlens_q": starts, "max_seqlen_q": 1, "causal": True, "num_splits": _SPLITS_IN_A_GRAPH}
    plan = get_scheduler_metadata(
        batch_size=requests, max_seqlen_k=int(layers.lengths.max()), num_heads_q=model.q_heads,
        num_heads_kv=model.kv_heads, headdim=model.head_dim, cache_seqlens=layers.lengths, page_size=BLOCK_TOKENS,
        **shared,
    )  # fmt: skip

    def attend(q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor, scale: float, out: Tensor) -> Any:
        return flash_attn_varlen_func(
            q, k, v, out=out, seqused_k=lengths, max_seqlen_k=longest, softmax_scale=scale, block_table=table,
            scheduler_metadata=plan, fa_version=3, **shared,
        )  # fmt: skip

    return attend


def _sampler(layers: Layers) -> Kernel:
    """The sampler of vLLM's second model runner, without FlashInfer. It skips a filter that no request has."""
    has_top_k, has_top_p = bool((layers.settings[1] < layers.model.vocab).any()), bool((layers.settings[2] < 1).any())
    requests = torch.arange(len(layers.x), dtype=torch.int32, device="cuda")

    def sample(logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, uniform: Tensor) -> Any:
        apply_temperature(wide := logits.float(), requests, temperature)
        kept = apply_top_k_top_p(wide, top_k if has_top_k else None, top_p if has_top_p else None)
        return gumbel_sample(kept, requests, temperature, layers.slots, layers.positions, apply_temperature=False)

    return sample
