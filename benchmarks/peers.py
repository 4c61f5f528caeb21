"""The library code that someone would call instead of a tuned kernel. Each peer takes the operator's arguments."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kernels.contract import Kernel
from kernels.heads import Head
from kernels.targets import TARGETS, TOP_K, Target
from runner.engine.transformers.operators import Operators
from runner.engine.transformers.package import InstalledWheel
from runner.export.wheel import package_of


def of(operator: str, target: Target, inputs: Mapping[str, Tensor]) -> dict[str, Kernel]:
    """Return an operator's peers by name. Work that a model does once for all its layers is done here, untimed."""
    wheel = _empty_wheel()[0]
    plain, native, liger = (kind(target, wheel.seats(), wheel.fp8) for kind in (Operators, _Native, _Liger))
    seats = {"PyTorch": native, **({"Liger": liger} if operator in _LIGER_HAS else {})}
    for each in (plain, *seats.values()):
        each.ready(inputs)
    peers = {name: getattr(each, operator) for name, each in seats.items()}
    peers["torch.compile"] = torch.compile(
        getattr(native if operator == "sampling" else plain, operator), dynamic=False
    )
    if operator == "attention_decode":
        peers["SDPA, not paged"] = _unpaged(inputs)
    return peers


@cache
def _empty_wheel() -> tuple[InstalledWheel, TemporaryDirectory[str]]:
    """Install an empty head's wheel. Its temporary folder is returned too, to keep it alive."""
    package, site = package_of(Head.first(TARGETS["qwen3-8b-h100"])), TemporaryDirectory(prefix="peers-")
    package.install(Path(site.name))
    return InstalledWheel(Path(site.name), package.module), site


class _Native(Operators):
    """Runs transformers' code, with PyTorch's fused operator wherever there is one."""

    def rms_norm(self, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, eps)

    def sampling(self, logits: Tensor, *settings: Tensor) -> Tensor:
        """Sample without sorting the whole vocabulary, which transformers does. Every request has the same top-k."""
        temperature, _, top_p, uniform = settings
        values, tokens = logits.topk(min(TOP_K, logits.shape[1]))
        weights = (values / temperature[:, None]).softmax(1)
        totals = (weights * (weights.cumsum(1) - weights < top_p[:, None])).cumsum(1)
        return tokens.gather(1, (totals < uniform[:, None] * totals[:, -1:]).sum(1, keepdim=True))[:, 0]

    def qkv_projection(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.linear(x, weight)


_LIGER_HAS = ("rms_norm", "add_rms_norm", "qk_norm_rope", "silu_mul", "gated_mlp") if find_spec("liger_kernel") else ()


class _Liger(Operators):
    def rms_norm(self, x: Tensor, weight: Tensor, eps: float) -> Any:
        return _liger("RMSNorm")(x, weight, eps)

    def add_rms_norm(self, x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Any:
        return _liger("FusedAddRMSNorm")(x, residual, weight, eps)

    def rope(self, q: Tensor, k: Tensor, positions: Tensor, cos_sin: Tensor) -> Any:
        by_head = (each.transpose(0, 1)[None] for each in (q, k))
        return tuple(each[0].transpose(0, 1) for each in _liger("Rope")(*by_head, self.cos[None], self.sin[None]))

    def silu_mul(self, gate: Tensor, up: Tensor) -> Any:
        return _liger("SiLUMul")(gate, up)


def _liger(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(import_module("liger_kernel.ops"), f"Liger{name}Function").apply
    return function


def _unpaged(inputs: Mapping[str, Tensor]) -> Kernel:
    """Return attention that ignores the block table. It reads as many bytes, but is easier and gives another result."""
    requests, length = len(inputs["q"]), int(inputs["seq_lens"].max())

    def attend(q: Tensor, k_cache: Tensor, v_cache: Tensor, table: Tensor, lengths: Tensor, scale: float) -> Tensor:
        k, v = (
            cache.flatten(0, 1)[: requests * length].unflatten(0, (requests, -1)).transpose(1, 2)
            for cache in (k_cache, v_cache)
        )
        return functional.scaled_dot_product_attention(q[:, :, None], k, v, scale=scale, enable_gqa=True)[:, :, 0]

    return attend
