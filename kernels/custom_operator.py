"""Defines the `[reference]` table, by which an author supplies an operator of their own in PyTorch."""

import re
from math import prod
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from kernels.envelope import Section, Size, fold
from kernels.size_domain import SizeDomain
from kernels.spec import Axis, Shape, Spec

_SMALL = 12
USUAL_ELEMENTS = 2**26
"""The inputs of most cases are kept this small, because they are copied between processes."""
_BYTES_AN_ELEMENT = 24
"""The supervisor holds an output in float64 and twice in float32, while the kernel's process holds it twice more."""


def most_elements(memory_bytes: int) -> int:
    """Return the most elements that the inputs and outputs of one checked call may have together on a GPU."""
    return memory_bytes // _BYTES_AN_ELEMENT


def _names_a_function(entry: str) -> str:
    if not re.fullmatch(r"[\w/-]+\.py:[^\W\d]\w*", entry.removeprefix("./")):
        raise ValueError("must name a Python file and a function in it, such as kernel.py:rms_norm")
    return entry.removeprefix("./")


Entry = Annotated[str, AfterValidator(_names_a_function)]
Name = Annotated[str, BeforeValidator(fold), Field(pattern=r"^[a-z_][a-z0-9_]{0,39}$")]


class Reference(Section):
    entry: Entry
    """The operator in plain PyTorch, with the kernel's signature. For a fusion, the chain that it replaces."""
    inputs: Entry
    """Given a torch dtype and each size by name, returns the arguments of one call."""
    shapes: tuple[Annotated[dict[Name, Size], Field(max_length=12)], ...] = Field(min_length=1, max_length=16)
    """The sizes that matter, at which it is timed."""
    samples: bool = Field(False, exclude_if=lambda samples: not samples)
    """Set if the kernel draws an int64 from each row of its first argument. `entry` then returns the probabilities."""

    @field_validator("shapes")
    @classmethod
    def _same_names(cls, shapes: tuple[dict[str, int], ...]) -> tuple[dict[str, int], ...]:
        if any(shape.keys() != shapes[0].keys() for shape in shapes):
            raise ValueError("must all name the same sizes")
        return tuple({dim: shape[dim] for dim in shapes[0]} for shape in shapes)

    def spec(self, name: str) -> Spec:
        """Build as much of a spec as is known without running the author's code."""
        largest = {dim: max(shape[dim] for shape in self.shapes) for dim in self.shapes[0]}
        shrunk = round(2 ** (14 / max(len(largest), 2)))
        return Spec(
            name=name,
            title=name,
            summary="An operator with a reference that its author supplied.",
            signature=self.entry,
            formula="",
            axes={
                dim: Axis(min(size, _SMALL), min(size, 2**13), min(size, 2**8), min(size, shrunk), most=size)
                for dim, size in largest.items()
            },
            reduced=max(largest, key=largest.__getitem__, default=""),
            size_domain=SizeDomain(flops=lambda sizes: prod(sizes.values())),
            arguments=(),
            tensors={},
            outputs=(),
            elements=lambda dims: prod(dims.values()),
            flops=lambda dims: 0,
            step=lambda target, step: [Shape("author's shape", shape, 1) for shape in self.shapes if step.is_prefill],
        )
