"""Builds the spec of a collective, which runs in one process for each rank."""

from collections.abc import Callable
from typing import Any

from kernels.families import checklist
from kernels.size_domain import MOST_HIDDEN
from kernels.spec import Axis, Shape, Spec
from kernels.targets import RANKS

MOVES = ("send", "recv_", "alltoall_", "alltoall_base_", "broadcast_", "barrier")
GATHERS = ("allgather_", "_allgather_base_")


def collective(
    name: str,
    summary: str,
    result: str,
    formula: str,
    *,
    share: Callable[[int, int], int],
    tokens_step: int = 1,
    adds: bool = True,
    **fields: Any,
) -> Spec:
    """Build a collective's spec. `share` gives one rank's tokens, from a step's tokens and the number of ranks."""
    return Spec(
        name=name,
        title=name.replace("_", "-").capitalize(),
        summary=summary,
        signature=f"{name}(x[T, H], group) -> y[{result}, H]",
        formula=formula,
        axes={
            "tokens": Axis(4, 64, 32, 4, tokens_step, 2**14),
            "hidden": Axis(72, 2**12, 2**12, 2**12, most=MOST_HIDDEN),
        },
        reduced="hidden",
        several_tiles={"tokens": 12, "hidden": 1100},
        arguments=("x", "group"),
        tensors={"x": ("tokens", "hidden")},
        mutable=("x",),
        elements=lambda dims: (RANKS + 1) * dims["tokens"] * dims["hidden"],
        flops=lambda dims: adds * (RANKS - 1) * dims["tokens"] * dims["hidden"],
        # After attention and after the MLP, in each layer.
        step=lambda target, step: [
            Shape(
                "between layers",
                {"tokens": share(step.tokens, target.ranks), "hidden": target.model.hidden},
                2 * target.model.layers,
            )
        ],
        checklist=(checklist.RANKS,),
        **fields,
    )
