"""Seats the operators that lie in vLLM's layers: norms, projections, activations, RoPE and quantised products.

Eagerly a call goes straight to the dispatcher. Under the compiler it is only marked: see `ops`.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.activation import GeluAndMul, SiluAndMul
from vllm.model_executor.layers.layernorm import GemmaRMSNorm, RMSNorm
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.quantization.input_quant_fp8 import QuantFP8
from vllm.utils import torch_utils

from ..dispatch import Seats
from . import cache_write, int4, ops, rotary, splitting
from .conditions import unchecked_padding
from .plugin import SEATS
from .sites import CACHE_WRITE, DOWN, FUSED_BY_VLLM, GATE_UP, KERNELS, MODULE_SEATS, Site, needed_sites

_FP8_BLOCK = 128
_LINEARS = {"qkv_proj": "qkv_projection", "o_proj": "output_projection", "gate_up_proj": GATE_UP, "down_proj": DOWN}
_PLAIN_BLOCK_PRODUCTS = ("CutlassFp8BlockScaledMMKernel", "TritonFp8BlockScaledMMKernel")
"""vLLM's other products repack their scales, or quantise inside the product."""


def prepare(seats: Seats) -> None:
    """Keep what the seats need and loading would destroy. Call this before the model is loaded."""
    if seats.has(int4.OPERATOR):
        int4.keep_weights()


def seat(worker: Any, seats: Seats, graph_obstacle: str) -> dict[str, str]:
    """Seat the head's operators that lie in these layers. Return for each an empty string, or why it has no seat."""
    is_eager = not worker.vllm_config.compilation_config.mode
    sites, found = [*_sites(worker.get_model()), *rotary.sites(worker)], {}
    operators = [each for each in seats.kernels if KERNELS[each].sites]
    writers = list(cache_write.layers(worker)) if CACHE_WRITE in needed_sites(operators) else []
    sites += [Site(CACHE_WRITE, layer, "forward", _attention) for layer, obstacle in writers if not obstacle]
    for operator in operators:
        present = {site.name for site in sites if any(map(site.suits, seats.kernels[operator]))}
        if reason := unchecked_padding(seats.kernels[operator][0]):
            found[operator] = reason
        elif writers and needed_sites([operator]) - present == {CACHE_WRITE}:
            found[operator] = writers[0][1]
        elif not present >= needed_sites([operator]):
            found[operator] = "no layer of this model computes it in the form that the kernel was checked in"
        elif is_eager and len(KERNELS[operator].sites) > 1:
            found[operator] = "it spans several layers, which only the compiled graph shows, and vLLM runs eagerly"
        else:
            found[operator] = graph_obstacle
    wanted = needed_sites(operator for operator, reason in found.items() if not reason)
    wanted |= {FUSED_BY_VLLM} if wanted & {"rms_norm", "rope"} else set()
    for site in sites:
        if site.name in wanted:
            ops.install(site)
    if CACHE_WRITE in wanted:
        splitting.keep_cache_write_in_graph(worker.vllm_config)
        for layer, _ in writers:
            cache_write.give_handle(layer)
    return found


def _sites(model: Any) -> Iterator[Site]:
    for path, module in model.named_modules():
        kind = type(module)
        if kind is GemmaRMSNorm or (kind is RMSNorm and module.has_weight and module.variance_size_override is None):
            yield Site("rms_norm", module, "forward", _norm, {"one_plus_weight": kind is GemmaRMSNorm})
        elif kind is SiluAndMul:
            yield Site("silu_mul", module, "forward", _activation)
        elif kind is GeluAndMul:
            yield Site("gelu_mul", module, "forward", _activation, {"exact_gelu": module.approximate == "none"})
        elif isinstance(module, LinearBase):
            yield from _linear_sites(path.rpartition(".")[2], module)
            yield from int4.sites(module)
        else:
            for operator, seat in MODULE_SEATS.items():
                if seat.matches(path, module):
                    yield Site(operator, module, "forward", _module_forward(operator, seat.arguments))


def _linear_sites(name: str, layer: Any) -> Iterator[Site]:
    method = layer.quant_method
    # On a CPU vLLM repacks a weight, and leaves an empty one in its place.
    if type(method) is UnquantizedLinearMethod and name in _LINEARS and layer.weight.dim() == 2 and layer.bias is None:
        yield Site(_LINEARS[name], method, "apply", _linear)
    product = getattr(method, "fp8_linear", None)
    if type(quantiser := getattr(product, "quant_fp8", None)) is QuantFP8 and getattr(
        product, "apply_input_quant", True
    ):
        if site := _quantiser_site(quantiser):
            yield Site(site, quantiser, "forward", _quantise)
        if type(product).__name__ in _PLAIN_BLOCK_PRODUCTS and tuple(method.weight_block_size) == (_FP8_BLOCK,) * 2:
            yield Site("block_scaled_gemm", product, "apply_block_scaled_mm", _block_product)


def _quantiser_site(module: Any) -> str:
    if module.static or module.use_ue8m0 or module.tma_aligned_scales or module.num_token_padding:
        return ""
    return {(1, _FP8_BLOCK): "quantize_fp8_groups", (1, -1): "quantize_fp8"}.get(tuple(module.group_shape), "")


def _module_forward(operator: str, arguments: Callable[..., tuple[Any, ...]]) -> Callable[..., Any]:
    """Make the forward pass of a module whose results are the operator's outputs."""

    def forward(module: Any, *inputs: Any, **named: Any) -> Any:
        args, stock = arguments(module, *inputs, **named), type(module).forward
        if torch.compiler.is_compiling():
            tensors, number = (args[:-1], args[-1]) if isinstance(args[-1], float) else (args, 0.0)
            begun, y = ops.begin(operator, list(tensors), number, "{}"), stock(module, *inputs, **named)
            return ops.end(begun, [y])[0] if isinstance(y, Tensor) else tuple(ops.end(begun, list(y)))
        y = SEATS.try_call(operator, *(each.data if isinstance(each, Tensor) else each for each in args))
        if y is None:
            return stock(module, *inputs, **named)
        return y.contiguous() if isinstance(y, Tensor) else tuple(each.contiguous() for each in y)

    return forward


def _norm(module: Any, x: Tensor, residual: Tensor | None = None) -> Any:
    weight, eps, stock = module.weight.data, module.variance_epsilon, type(module).forward
    if torch.compiler.is_compiling():
        if residual is None:
            return ops.end(ops.begin("rms_norm", [x, weight], eps, module.headroom_mark), [stock(module, x)])[0]
        begun = ops.begin("add_rms_norm", [x, residual, weight], eps, module.headroom_mark)
        return tuple(ops.end(begun, list(stock(module, x, residual))))
    variants = module.headroom_variants
    if residual is None:
        y = SEATS.try_call("rms_norm", x, weight, eps, variants=variants)
        return stock(module, x) if y is None else y.contiguous()
    # RMSNorm's own kernel overwrites both, so its models keep neither.
    spent = ("x", "residual") if type(module) is RMSNorm else ()
    if pair := SEATS.try_call("add_rms_norm", x, residual, weight, eps, overwrite=spent, variants=variants):
        return tuple(each.contiguous() for each in pair)
    if not SEATS.takes("rms_norm", x, weight, eps, variants=variants):
        return stock(module, x, residual)
    total = x + residual
    return SEATS.try_call("rms_norm", total, weight, eps, variants=variants).contiguous(), total


def _activation(module: Any, x: Tensor) -> Any:
    site, width, stock = module.headroom_site, x.shape[-1] // 2, type(module).forward
    halves = [x[..., :width], x[..., width:]]
    if torch.compiler.is_compiling():
        return ops.end(ops.begin(site, halves, 0.0, module.headroom_mark), [stock(module, x)])[0]
    y = SEATS.try_call(site, *halves, variants=module.headroom_variants)
    return stock(module, x) if y is None else y.contiguous()


def _linear(method: Any, layer: Any, x: Tensor, bias: Tensor | None = None) -> Any:
    site, weight, stock = method.headroom_site, layer.weight, type(method).apply
    if bias is not None:
        return stock(method, layer, x, bias)
    if torch.compiler.is_compiling():
        return ops.end(ops.begin(site, [x, weight], 0.0, "{}"), [stock(method, layer, x)])[0]
    y = SEATS.try_call(site, x, weight.data)
    return stock(method, layer, x) if y is None else y.contiguous()


def _attention(layer: Any, query: Tensor, key: Any, value: Any, *rest: Any, **named: Any) -> Any:
    """Mark the cache write. Attention reads only the cache, and gets q in the place of k and v."""
    if not torch.compiler.is_compiling() or key is None or value is None or rest or named:
        return type(layer).forward(layer, query, key, value, *rest, **named)
    name = torch_utils._encode_layer_name(layer.layer_name)
    output = torch.empty((query.shape[0], layer.num_heads * layer.head_size), dtype=query.dtype, device=query.device)
    q, o = (each.view(-1, layer.num_heads, layer.head_size) for each in (query, output))
    k, v = (each.view(-1, layer.num_kv_heads, layer.head_size) for each in (key, value))
    begun = ops.begin(CACHE_WRITE, [k, v, layer.headroom_handle], 0.0, "{}")
    written = ops.end(begun, [torch.ops.vllm.unified_kv_cache_update(k, v, name)])[0]
    torch.ops.vllm.unified_attention_with_output(q, q, q, o, name, kv_cache_dummy_dep=written)
    return o.view(-1, layer.num_heads * layer.head_size)


def _quantise(module: Any, x: Tensor, scale: Any = None, scale_ub: Any = None, **options: Any) -> Any:
    site, stock = module.headroom_site, type(module).forward
    if scale is not None or scale_ub is not None:
        return stock(module, x, scale, scale_ub, **options)
    by_token = site == "quantize_fp8"  # vLLM keeps these scales in a column, and the contract in a vector.
    if torch.compiler.is_compiling():
        begun = ops.begin(site, [x], 0.0, "{}")
        codes, scales = stock(module, x, **options)
        codes, scales = ops.end(begun, [codes, scales[:, 0] if by_token else scales])
    elif pair := SEATS.try_call(site, x):
        codes, scales = pair[0].contiguous(), pair[1]
        scales = scales.T.contiguous().T if module.column_major_scales and not by_token else scales.contiguous()
    else:
        return stock(module, x, **options)
    return codes, scales[:, None] if by_token else scales


def _block_product(product: Any, A: Tensor, B: Tensor, As: Tensor, Bs: Tensor) -> Any:
    stock = type(product).apply_block_scaled_mm
    if torch.compiler.is_compiling():
        begun = ops.begin("block_scaled_gemm", [A, As, B, Bs], 0.0, "{}")
        return ops.end(begun, [stock(product, A, B, As, Bs)])[0]
    y = SEATS.try_call("block_scaled_gemm", A, As, B.data, Bs.data, product.config.out_dtype)
    return stock(product, A, B, As, Bs) if y is None else y.contiguous()
