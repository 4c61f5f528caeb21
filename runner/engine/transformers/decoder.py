"""One step of a Llama or Qwen3 model, from token ids to sampled tokens, in calls to the seats."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kernels.targets import BLOCK_TOKENS, TEMPERATURE, TOP_K, TOP_P, Target
from runner.engine.transformers.seats import Pair, Seats
from runner.engine.transformers.weights import Layer, Quantised, Weights


@dataclass(frozen=True)
class Paged:
    """A step in which each request has one token, as `attention_decode` takes it."""

    block_table: Tensor
    seq_lens: Tensor


@dataclass(frozen=True)
class Packed:
    """Any other step, as `attention_prefill` takes it."""

    cu_seqlens_q: Tensor
    cu_seqlens_k: Tensor
    longest: tuple[int, int]
    reads: Tensor
    """The slots of all the keys. Empty if no request has earlier ones."""


@dataclass(frozen=True)
class Batch:
    ids: Tensor
    positions: Tensor
    slots: Tensor
    last: Tensor
    """The rows that get logits."""
    layout: Paged | Packed


class Decoder:
    def __init__(self, weights: Weights, target: Target, seats: Seats, requests: int, *, compiles: bool) -> None:
        self._weights, self._model, self._seats = weights, target.model, seats
        self._dtype, self._ranks = getattr(torch, target.dtype), target.tensor_parallel
        self._has_blocks = target.fp8_blocks
        self._quantiser = "quantize_fp8_groups" if target.fp8_blocks else "quantize_fp8"
        self._settings = [
            torch.full([requests], value, dtype=dtype, device=weights.device)
            for value, dtype in (
                (TEMPERATURE, torch.float32),
                (min(TOP_K, target.model.vocab), torch.int32),
                (TOP_P, torch.float32),
            )
        ]
        self._experts = torch.arange(target.model.experts + 1, device=weights.device)
        # transformers keeps paged attention out of torch.compile too.
        self._attend: Any = torch.compiler.disable(self._attention) if compiles else self._attention

    def __call__(self, batch: Batch, caches: list[Pair]) -> Pair:
        """Each request's next token, and the logit that it had."""
        seats, weights = self._seats, self._weights
        seats.turn_to(batch.positions, weights.cos_sin)
        if isinstance(batch.layout, Paged):
            seats.page(batch.layout.block_table, BLOCK_TOKENS)
        else:
            seats.pack(*batch.layout.longest)
        x, residual = None, functional.embedding(batch.ids, weights.embedding)
        for layer, cache in zip(weights.layers, caches, strict=True):
            x, residual = self._layer(x, residual, layer, cache, batch)
        assert x is not None
        return self._sample(seats.add_rms_norm(x, residual, weights.last_norm, self._model.eps)[0], batch.last)

    def _layer(self, x: Tensor | None, residual: Tensor, layer: Layer, cache: Pair, batch: Batch) -> Pair:
        """`x` is what the layer before has left to add to the residual."""
        seats, eps, table = self._seats, self._model.eps, (batch.positions, self._weights.cos_sin)
        qkv, residual = self._normed(x, residual, layer.attention_norm, "qkv_projection", layer.qkv)
        parts = qkv.split(seats.qkv_sizes, 1) if isinstance(qkv, Tensor) else qkv
        q, k, v = (part.unflatten(1, (-1, self._model.head_dim)) for part in parts)
        q, k = seats.qk_norm_rope(q, k, *layer.qk_norms, eps, *table) if layer.qk_norms else seats.rope(q, k, *table)
        attended, weight = self._attend(q, k, v, cache, batch).flatten(1), layer.output
        if isinstance(weight, Quantised):
            return self._mlp(self._times(weight, *getattr(seats, self._quantiser)(attended)), residual, layer)
        return self._mlp(seats.output_projection(attended, weight), residual, layer)

    def _normed(self, x: Tensor | None, residual: Tensor, norm: Tensor, then: str, *weights: Any) -> tuple[Any, Tensor]:
        """The norm of the sum through the next seat, or in FP8 through the first of its weights. Also the sum."""
        seats, is_fp8 = self._seats, isinstance(weights[0], Quantised)
        then, rest = self._quantiser if is_fp8 else then, (norm, self._model.eps, *(() if is_fp8 else weights))
        if x is None:
            result = seats.sparing(seats.chain("rms_norm", then), residual, *rest)
        else:
            *outputs, residual = seats.chain("add_rms_norm", then)(x, residual, *rest)
            result = outputs if is_fp8 else outputs[0]
        return self._times(weights[0], *result) if is_fp8 else result, residual

    def _attention(self, q: Tensor, k: Tensor, v: Tensor, cache: Pair, batch: Batch) -> Tensor:
        seats, layout, scale = self._seats, batch.layout, self._model.head_dim**-0.5
        seats.kv_cache_append(k, v, *cache, batch.slots)
        if isinstance(layout, Paged):
            return seats.attention_decode(q, *cache, layout.block_table, layout.seq_lens, scale)
        if len(layout.reads):
            k, v = (each.flatten(0, 1).index_select(0, layout.reads) for each in cache)
        return seats.attention_prefill(q, k, v, layout.cu_seqlens_q, layout.cu_seqlens_k, scale)

    def _mlp(self, x: Tensor, residual: Tensor, layer: Layer) -> Pair:
        seats = self._seats
        if self._model.experts:
            x, residual = seats.add_rms_norm(x, residual, layer.mlp_norm, self._model.eps)
            return self._mixture(x, *layer.mlp), residual
        x, residual = self._normed(x, residual, layer.mlp_norm, "gated_mlp", *layer.mlp)
        if isinstance(down := layer.mlp[-1], Quantised):
            x = self._times(down, *seats.chain("silu_mul", self._quantiser)(*x.chunk(2, 1)))
        return x, residual

    def _mixture(self, x: Tensor, router: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
        seats, k = self._seats, self._model.experts_per_token
        weights, experts = seats.moe_router(functional.linear(x, router), k, self._model.renormalizes)
        owners, order = experts.flatten().sort()
        offsets = torch.searchsorted(owners, self._experts, out_int32=True)
        rows = seats.moe_grouped_gemm(x[order // k], gate_up, offsets)
        rows = seats.moe_grouped_gemm(seats.silu_mul(*rows.chunk(2, 1)), down, offsets)
        by_token = torch.empty_like(rows).index_copy_(0, order, rows).unflatten(0, (-1, k))
        return torch.sum(by_token * weights.to(x.dtype)[..., None], 1)

    def _times(self, weight: Quantised, codes: Tensor, scales: Tensor) -> Tensor:
        if self._has_blocks:
            return self._seats.block_scaled_gemm(codes, scales, weight.codes, weight.scales, self._dtype)
        return weight.times(codes.contiguous(), scales.contiguous(), self._dtype)

    def _sample(self, x: Tensor, last: Tensor) -> Pair:
        logits = self._seats.lm_head(x.index_select(0, last), self._weights.lm_head)
        if self._ranks > 1:  # In place of the all-gather. Every rank's part of the LM head has the same weights.
            logits = logits.repeat(1, self._ranks)
        temperature, top_k, top_p = (setting[: len(logits)] for setting in self._settings)
        uniform = torch.rand_like(temperature)
        tokens = self._seats.sparing(self._seats.sampling, logits, temperature, top_k, top_p, uniform)
        return tokens, logits.gather(1, tokens[:, None])[:, 0].float()
