"""A transformers model's weights, laid out as the operators take them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kernels.targets import Target
from runner.engine.model import fp8_tiles
from runner.engine.transformers import blocks
from runner.engine.transformers.seats import FP8


@dataclass(frozen=True)
class Quantised:
    codes: Tensor
    scales: Tensor

    def times(self, x: Tensor, scales: Tensor, dtype: torch.dtype) -> Tensor:
        """With a scale for each token and each row. By blocks, the product has a seat."""
        if x.is_cuda:
            return torch._scaled_mm(x, self.codes.T, scales[:, None], self.scales.T, out_dtype=dtype)
        return functional.linear(x.float() * scales[:, None], self.codes.float() * self.scales).to(dtype)


@dataclass(frozen=True)
class Layer:
    attention_norm: Tensor
    qkv: Tensor | Quantised
    qk_norms: tuple[Tensor, Tensor] | None
    output: Tensor | Quantised
    mlp_norm: Tensor
    mlp: Any
    """Gate, up and down; gate and up as one, then down, in FP8; or the router, then the experts' two."""


class Weights:
    def __init__(self, model: Any, target: Target, context: int) -> None:
        self._target, body = target, model.model
        self.config, self.device = model.config, model.device
        self.layers = list(map(cache(self._layer), body.layers))  # Layers that repeat share their weights.
        self.embedding, self.last_norm = body.embed_tokens.weight.data, body.norm.weight.data
        self.lm_head = model.lm_head.weight.data.chunk(target.tensor_parallel)[0]
        positions = torch.arange(context, device=self.device)[None]
        halves = (each[0].chunk(2, -1)[0] for each in body.rotary_emb(positions.float(), positions))
        self.cos_sin = torch.cat(list(halves), -1)

    def _layer(self, layer: Any) -> Layer:
        model, attention, mlp = self._target.model, layer.self_attn, layer.mlp
        if model.experts:
            matrices: Any = (mlp.gate.weight.data, mlp.experts.gate_up_proj.data, mlp.experts.down_proj.data)
        elif self._target.fp8_activations:
            matrices = (self._joined(mlp.gate_proj, mlp.up_proj), self._joined(mlp.down_proj))
        else:
            matrices = (mlp.gate_proj.weight.data, mlp.up_proj.weight.data, mlp.down_proj.weight.data)
        return Layer(
            layer.input_layernorm.weight.data,
            self._joined(attention.q_proj, attention.k_proj, attention.v_proj),
            (attention.q_norm.weight.data, attention.k_norm.weight.data) if model.has_qk_norm else None,
            self._joined(attention.o_proj),
            layer.post_attention_layernorm.weight.data,
            matrices,
        )

    def _joined(self, *linears: Any) -> Tensor | Quantised:
        """The modules give their weights up, so that none is held twice."""
        weight = torch.cat([linear.weight.data for linear in linears])
        for linear in linears:
            del linear.weight
        if not self._target.fp8_activations:
            return weight
        tiles, scales = fp8_tiles(weight, self._target)
        codes, scales = (tiles / scales).to(FP8).view(weight.shape), scales[:, 0, :, 0]
        return Quantised(codes, blocks.aligned(scales) if self._target.fp8_blocks else scales)
