"""Each operator on its own, as a head computes it: for timing it alone, and for its stand-ins. Nothing is served so.

A method has its operator's name and arguments, and runs what transformers' models run there. The operators inside a
fusion are first offered to the head's kernels, as they are in the model.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper
from transformers.integrations import moe
from transformers.models.llama import modeling_llama as llama

from kernels import operators
from kernels.targets import TEMPERATURE, TOP_K, TOP_P, Target
from runner.engine.transformers import torch_flash

Pair = tuple[Tensor, Tensor]


class _Norm(NamedTuple):
    weight: Tensor
    variance_epsilon: float


class Operators:
    def __init__(self, target: Target, seats: Any, fp8: Any, *, joins_qkv: bool = False) -> None:
        """`seats` and `fp8` are the wheel's. With `joins_qkv`, the three products come back as one, like a kernel's."""
        self.target, self.seats, self._fp8, self._joins_qkv = target, seats, fp8, joins_qkv
        self._dtype, model = getattr(torch, target.dtype), target.model
        self._qkv_sizes = [heads * model.head_dim for heads in (model.q_heads, model.kv_heads, model.kv_heads)]
        self._warpers = TemperatureLogitsWarper(TEMPERATURE), TopKLogitsWarper(TOP_K), TopPLogitsWarper(TOP_P)

    def call(self, operator: str, *args: Any, overwrite: Collection[str] = ()) -> Any:
        """By the head's kernel, if one covers the call."""
        result = self.seats.offer(operator, *args, overwrite=overwrite)
        return getattr(self, operator)(*args) if result is None else None if result is True else result

    def lay_out(self, inputs: dict[str, Tensor]) -> None:
        """Give drawn inputs the layout that they have in the model."""
        if "x_scale" in inputs:
            inputs["x_scale"] = self._fp8.by_column(inputs["x_scale"])

    def ready(self, inputs: Mapping[str, Any]) -> None:
        """The work that the model does once in a step, for all its layers. In each call it would be a straw man."""
        if "positions" in inputs:
            halves = inputs["cos_sin"][inputs["positions"]].to(self._dtype).chunk(2, -1)
            self._cos, self._sin = (half.repeat(1, 2) for half in halves)
        if "block_table" in inputs:
            self._pages = torch_flash.Pages(inputs["block_table"], inputs["k_cache"].shape[1])
        if "cu_seqlens_q" in inputs:
            self._longest = int(inputs["cu_seqlens_q"].diff().max()), int(inputs["cu_seqlens_k"].diff().max())

    def rms_norm(self, x: Tensor, weight: Tensor, eps: float) -> Any:
        return llama.LlamaRMSNorm.forward(_Norm(weight, eps), x)

    def add_rms_norm(self, x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Any:
        total = residual + x
        return self.call("rms_norm", total, weight, eps), total

    def qk_norm(self, q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor, eps: float) -> Any:
        return self.call("rms_norm", q, q_weight, eps), self.call("rms_norm", k, k_weight, eps)

    def rope(self, q: Tensor, k: Tensor, positions: Tensor, cos_sin: Tensor) -> Any:
        return llama.apply_rotary_pos_emb(q, k, self._cos, self._sin)

    def qk_norm_rope(self, q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor, eps: float, *table: Tensor) -> Any:
        normed = self.call("qk_norm", q, k, q_weight, k_weight, eps, overwrite=("q", "k"))
        return self.call("rope", *normed, *table, overwrite=("q", "k"))

    def kv_cache_append(self, k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> None:
        """Padding, which is -1, lands in the last slot."""
        k_cache.flatten(0, 1)[slots] = k
        v_cache.flatten(0, 1)[slots] = v

    def attention_decode(
        self, q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, scale: float
    ) -> Tensor:
        return torch_flash.decode(q, k_cache, v_cache, self._pages, seq_lens, scale)

    def attention_prefill(self, q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, scale: float) -> Tensor:
        return torch_flash.prefill(q, k, v, cu_q, cu_k, self._longest, scale)

    def qkv_projection(self, x: Tensor, weight: Tensor) -> Tensor | list[Tensor]:
        parts = [functional.linear(x, part) for part in torch.split(weight, self._qkv_sizes)]
        return torch.cat(parts, 1) if self._joins_qkv else parts

    def output_projection(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.linear(x, weight)

    lm_head = output_projection

    def silu_mul(self, gate: Tensor, up: Tensor) -> Any:
        return functional.silu(gate) * up

    def gated_mlp(self, x: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
        gate, up = functional.linear(x, w_gate), functional.linear(x, w_up)
        return functional.linear(self.call("silu_mul", gate, up, overwrite=("gate", "up")), w_down)

    def moe_router(self, logits: Tensor, k: int, renormalize: bool) -> Pair:
        weights, experts = logits.softmax(-1, dtype=torch.float32).topk(k)
        return weights / weights.sum(-1, keepdim=True) if renormalize else weights, experts

    def moe_grouped_gemm(self, x: Tensor, weight: Tensor, offsets: Tensor) -> Any:
        return moe._grouped_linear(x, weight, offsets[1:])

    def quantize_fp8(self, x: Tensor) -> Any:
        return self._fp8.quantize_tokens(x)

    def quantize_fp8_groups(self, x: Tensor) -> Any:
        return self._fp8.quantize_groups(x)

    def block_scaled_gemm(self, *args: Any) -> Any:
        return self._fp8.block_product(*args)

    def topk(self, logits: Tensor, k: int) -> Pair:
        values, indices = logits.topk(k)
        return values, indices

    def sampling(self, logits: Tensor, *settings: Tensor) -> Tensor:
        """transformers has one temperature, top-k and top-p for all requests, and draws its own random numbers."""
        (cooled, top_k, top_p), scores = self._warpers, logits.float()
        if top := self.seats.offer("topk", logits, min(TOP_K, logits.shape[1])):
            scores = cooled(None, scores.masked_fill(scores < top[0][:, -1:], -torch.inf))
        else:
            scores = top_k(None, cooled(None, scores))
        return torch.multinomial(top_p(None, scores).softmax(-1), 1)[:, 0]


def _one_after_the_other(first: str, second: str) -> Callable[..., Any]:
    count, mutable = len(operators.spec(first).arguments), operators.spec(first).mutable

    def chain(head: Operators, *args: Any) -> Any:
        if first != "add_rms_norm":
            spare = mutable if first == "silu_mul" else ()  # The model reads a norm's input again.
            return head.call(second, head.call(first, *args[:count], overwrite=spare), *args[count:])
        if pair := head.seats.offer(first, *args[:count], overwrite=mutable):
            result, total = head.call(second, pair[0], *args[count:]), pair[1]
        else:  # Its norm is a seat too, which may be fused with what follows.
            total = args[1] + args[0]
            result = head.call(f"rms_norm+{second}", total, *args[2:])
        return (*result, total) if isinstance(result, tuple) else (result, total)

    return chain


for _name, _chain in operators.fusions().items():
    setattr(Operators, _name, _one_after_the_other(*_chain))
