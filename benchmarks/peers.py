"""What somebody would call in place of a tuned kernel. Each peer takes the operator's own arguments."""

from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kernels.contract import Kernel
from kernels.targets import Target
from runner.engine.transformers.seats import Seats


def of(operator: str, target: Target, inputs: Mapping[str, Tensor]) -> dict[str, Kernel]:
    """By name. Work that a model does once for all its layers is done here, and is not timed."""
    plain, native = Seats(target), _Native(target)
    seats = {"PyTorch": native, **({"Liger": _Liger(target)} if operator in _LIGER_HAS else {})}
    for each in (plain, *seats.values()):
        each.ready(dict(inputs))
    peers = {name: getattr(each, operator) for name, each in seats.items()}
    peers["torch.compile"] = torch.compile(getattr(plain, operator), dynamic=False)
    if operator == "attention_decode":
        peers["SDPA, not paged"] = _unpaged(inputs)
    return peers


class _Native(Seats):
    """The first head, with PyTorch's fused operator wherever it has one."""

    def rms_norm(self, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, eps)

    def qkv_projection(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.linear(x, weight)


_LIGER_HAS = ("rms_norm", "add_rms_norm", "qk_norm_rope", "silu_mul", "gated_mlp") if find_spec("liger_kernel") else ()


class _Liger(Seats):
    def rms_norm(self, x: Tensor, weight: Tensor, eps: float) -> Any:
        return _liger("RMSNorm")(x, weight, eps)

    def add_rms_norm(self, x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Any:
        return _liger("FusedAddRMSNorm")(x, residual, weight, eps)

    def rope(self, q: Tensor, k: Tensor, positions: Tensor, cos_sin: Tensor) -> Any:
        by_head = (each.transpose(0, 1)[None] for each in (q, k))
        return tuple(each[0].transpose(0, 1) for each in _liger("Rope")(*by_head, self._cos[:, 0], self._sin[:, 0]))

    def silu_mul(self, gate: Tensor, up: Tensor) -> Any:
        return _liger("SiLUMul")(gate, up)


def _liger(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(import_module("liger_kernel.ops"), f"Liger{name}Function").apply
    return function


def _unpaged(inputs: Mapping[str, Tensor]) -> Kernel:
    """An easier task: it reads the same bytes as if each request's blocks lay in order, so its result is another."""
    requests, length = len(inputs["q"]), int(inputs["seq_lens"].max())

    def attend(q: Tensor, k_cache: Tensor, v_cache: Tensor, table: Tensor, lengths: Tensor, scale: float) -> Tensor:
        k, v = (
            cache.flatten(0, 1)[: requests * length].unflatten(0, (requests, -1)).transpose(1, 2)
            for cache in (k_cache, v_cache)
        )
        return functional.scaled_dot_product_attention(q[:, :, None], k, v, scale=scale, enable_gqa=True)[:, :, 0]

    return attend
