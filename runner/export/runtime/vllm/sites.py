"""The sites in vLLM's layers that the head's operators replace. A site is one layer's call, named as an operator is."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import head
from ..dispatch import Kernel

GATE_UP, DOWN = "gate_up_projection", "down_projection"
"""The two products of a gated MLP."""
CACHE_WRITE = "kv_cache_append"
"""This is a site only for the fusions that end in it. By itself it is seated outside the compiled graph."""
FUSED_BY_VLLM = "fused_by_vllm"
"""Marks a kernel of vLLM's that spans several sites. Its outputs are followed by the same values, computed in parts."""

KERNELS = {kernel.operator: kernel for kernel in head.KERNELS}
"""A kernel of each operator, which carries what the operator's spec says of its seat."""
MODULE_SEATS = {name: seat for name, seat in head.seat_modules("vllm").items() if name in KERNELS}
"""The operators that bring a site of their own, which is one module's forward pass. Each seat has two functions:

matches(path, module)       says if the operator computes this module's forward pass
arguments(module, *inputs)  returns the operator's arguments: tensors, and then at most one float
"""


@dataclass(frozen=True)
class Site:
    name: str
    owner: Any
    """The object that computes it, in its `method`."""
    method: str
    replacement: Callable[..., Any]
    variants: Mapping[str, Any] = field(default_factory=dict)
    """The switches as this layer has them."""

    def suits(self, kernel: Kernel) -> bool:
        return all(kernel.variants.get(switch, value) == value for switch, value in self.variants.items())


def needed_sites(operators: Iterable[str]) -> set[str]:
    """Return the sites to mark for these operators. One layer makes both kinds of norm, so they count as one site."""
    return {"rms_norm" if site == "add_rms_norm" else site for each in operators for site in KERNELS[each].sites}
