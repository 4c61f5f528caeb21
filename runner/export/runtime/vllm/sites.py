"""The sites in vLLM's layers that the head's operators replace. A site is one layer's call, named as an operator is."""

from collections.abc import Iterable

from .. import head

GATE_UP, DOWN = "gate_up_projection", "down_projection"
"""The two products of a gated MLP."""

KERNELS = {kernel.operator: kernel for kernel in head.KERNELS}
"""A kernel of each operator, which carries what the operator's spec says of its seat."""
MODULE_SEATS = {name: seat for name, seat in head.seat_modules("vllm").items() if name in KERNELS}
"""The operators that bring a site of their own, which is one module's forward pass. Each seat has two functions:

matches(path, module)       says if the operator computes this module's forward pass
arguments(module, *inputs)  returns the operator's arguments: tensors, and then at most one float
"""


def needed_sites(operators: Iterable[str]) -> set[str]:
    """Return the sites to mark for these operators. One layer makes both kinds of norm, so they count as one site."""
    return {"rms_norm" if site == "add_rms_norm" else site for each in operators for site in KERNELS[each].sites}
