"""The first head: for each operator, the PyTorch code that transformers' own models run.

Each method has its operator's name and arguments, and a seated kernel replaces it on the instance. An operator that
fuses others calls them through `self`, so a kernel seated there displaces theirs. Each chain that a new fusion
may name is such a method too.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kernels import operators
from kernels.families.chain_spec import name_of
from kernels.targets import FP8_BLOCK, TOP_K, Target
from runner.engine.transformers import attention, blocks

Pair = tuple[Tensor, Tensor]

FP8, FP8_LARGEST = torch.float8_e4m3fn, 448


class Seats:
    def __init__(self, target: Target) -> None:
        model = target.model
        self._dtype = getattr(torch, target.dtype)
        self.qkv_sizes = [heads * model.head_dim for heads in (model.q_heads, model.kv_heads, model.kv_heads)]
        self.taken: set[str] = set()
        """The operators that something is seated at."""
        self.overwrites = False
        """Whether a seated kernel works in place."""
        self.spared: Tensor | None = None

    def sparing(self, seat: Callable[..., Any], x: Tensor, *rest: Any) -> Any:
        """Call a seat on an x that the model reads again. Only of this does a kernel that works in place get a copy."""
        self.spared = x
        result = seat(x, *rest)
        self.spared = None
        return result

    def chain(self, first: str, second: str) -> Callable[..., Any]:
        seat: Callable[..., Any] = getattr(self, name_of(first, second))
        return seat

    # The model does some work once in a step, for all its layers. Doing it in each call would be a straw man.

    def turn_to(self, positions: Tensor, cos_sin: Tensor) -> None:
        self._cos, self._sin = cos_sin[positions].to(self._dtype).unflatten(1, (2, 1, -1)).repeat(1, 1, 1, 2).unbind(1)

    def page(self, block_table: Tensor, block_size: int) -> None:
        self._pages = attention.Pages.of(block_table, block_size)

    def pack(self, longest_q: int, longest_k: int) -> None:
        self._longest = longest_q, longest_k

    def ready(self, inputs: dict[str, Tensor]) -> None:
        """The same, for one operator that is called on its own. Scales are laid out as the model has them."""
        if "x_scale" in inputs:
            inputs.update(
                x_scale=blocks.by_column(inputs["x_scale"]), weight_scale=blocks.aligned(inputs["weight_scale"])
            )
        if "positions" in inputs:
            self.turn_to(inputs["positions"], inputs["cos_sin"])
        if "block_table" in inputs:
            self.page(inputs["block_table"], inputs["k_cache"].shape[1])
        if "cu_seqlens_q" in inputs:
            self.pack(*(int(inputs[name].diff().max()) for name in ("cu_seqlens_q", "cu_seqlens_k")))

    def rms_norm(self, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        wide = x.to(torch.float32)
        return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)

    def add_rms_norm(self, x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Pair:
        total = residual + x
        return self.sparing(self.rms_norm, total, weight, eps), total

    def qk_norm(self, q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor, eps: float) -> Pair:
        return (
            self.rms_norm(q.flatten(0, 1), q_weight, eps).reshape(q.shape),
            self.rms_norm(k.flatten(0, 1), k_weight, eps).reshape(k.shape),
        )

    def rope(self, q: Tensor, k: Tensor, positions: Tensor, cos_sin: Tensor) -> Pair:
        return q * self._cos + _half_turned(q) * self._sin, k * self._cos + _half_turned(k) * self._sin

    def qk_norm_rope(
        self, q: Tensor, k: Tensor, q_weight: Tensor, k_weight: Tensor, eps: float, positions: Tensor, cos_sin: Tensor
    ) -> Pair:
        return self.rope(*self.qk_norm(q, k, q_weight, k_weight, eps), positions, cos_sin)

    def kv_cache_append(self, k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor) -> None:
        # Padding, which is -1, lands in the last block, and the engine keeps that one spare.
        k_cache.flatten(0, 1)[slots] = k
        v_cache.flatten(0, 1)[slots] = v

    def attention_decode(
        self, q: Tensor, k_cache: Tensor, v_cache: Tensor, block_table: Tensor, seq_lens: Tensor, scale: float
    ) -> Tensor:
        return attention.decode(q, k_cache, v_cache, self._pages, seq_lens, scale)

    def attention_prefill(self, q: Tensor, k: Tensor, v: Tensor, cu_q: Tensor, cu_k: Tensor, scale: float) -> Tensor:
        return attention.prefill(q, k, v, cu_q, cu_k, self._longest, scale)

    def qkv_projection(self, x: Tensor, weight: Tensor) -> Tensor | list[Tensor]:
        """Three products, which are not joined only to be split again."""
        return [functional.linear(x, part) for part in weight.split(self.qkv_sizes)]

    def output_projection(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.linear(x, weight)

    lm_head = output_projection

    def silu_mul(self, gate: Tensor, up: Tensor) -> Tensor:
        return functional.silu(gate) * up

    def gated_mlp(self, x: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
        return functional.linear(self.silu_mul(functional.linear(x, w_gate), functional.linear(x, w_up)), w_down)

    def moe_router(self, logits: Tensor, k: int, renormalize: bool) -> Pair:
        weights, experts = logits.softmax(-1, dtype=torch.float32).topk(k)
        return weights / weights.sum(-1, keepdim=True) if renormalize else weights, experts

    def moe_grouped_gemm(self, x: Tensor, weight: Tensor, offsets: Tensor) -> Tensor:
        if x.is_cuda:
            return torch._grouped_mm(x, weight.mT, offs=offsets[1:])
        spans = enumerate(pairwise(offsets.tolist()))
        return torch.cat([functional.linear(x[a:b], weight[expert]) for expert, (a, b) in spans if b > a])

    def quantize_fp8(self, x: Tensor) -> Pair:
        scale = x.abs().amax(1).float().clamp(min=1e-12) / FP8_LARGEST
        return (x / scale[:, None]).clamp(-FP8_LARGEST, FP8_LARGEST).to(FP8), scale

    def quantize_fp8_groups(self, x: Tensor) -> Pair:
        if x.is_cuda:
            from runner.engine.transformers import group_kernel  # Triton is installed only on Linux.

            return group_kernel.quantize(x)
        groups = x.unflatten(1, (-1, FP8_BLOCK))
        scale = groups.abs().amax(2).float().clamp(min=1e-12) / FP8_LARGEST
        return (groups / scale[..., None]).clamp(-FP8_LARGEST, FP8_LARGEST).to(FP8).flatten(1), scale

    def block_scaled_gemm(
        self, x: Tensor, x_scale: Tensor, weight: Tensor, weight_scale: Tensor, dtype: torch.dtype
    ) -> Tensor:
        return blocks.product(x, x_scale, weight, weight_scale, dtype)

    def topk(self, logits: Tensor, k: int) -> Pair:
        values, indices = logits.topk(k)
        return values, indices

    def sampling(self, logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, uniform: Tensor) -> Tensor:
        """Every request has the same top-k, so nothing sorts the whole vocabulary."""
        values, tokens = self.topk(logits, min(TOP_K, logits.shape[1]))
        weights = (values / temperature[:, None]).softmax(1)
        totals = (weights * (weights.cumsum(1) - weights < top_p[:, None])).cumsum(1)
        return tokens.gather(1, (totals < uniform[:, None] * totals[:, -1:]).sum(1, keepdim=True))[:, 0]


def _one_after_the_other(first: str, second: str) -> Callable[..., Any]:
    count = len(operators.spec(first).arguments)

    def chain(seats: Seats, *args: Any) -> Any:
        if first != "add_rms_norm":
            return getattr(seats, second)(getattr(seats, first)(*args[:count]), *args[count:])
        if first in seats.taken:
            normed, total = seats.add_rms_norm(*args[:count])
            result = getattr(seats, second)(normed, *args[count:])
        else:  # Its norm is a seat too, which may be fused with what follows.
            total = args[1] + args[0]
            result = seats.sparing(seats.chain("rms_norm", second), total, *args[2:])
        return (*result, total) if isinstance(result, tuple) else (result, total)

    return chain


for _name, _chain in operators.fusions().items():
    setattr(Seats, _name, _one_after_the_other(*_chain))


def _half_turned(x: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)
