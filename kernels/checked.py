"""Defines the record of how far a kernel's sizes were checked. A head's wheel leaves larger calls to the engine."""

from collections.abc import Mapping
from math import prod
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

Largest = Annotated[dict[Annotated[str, Field(pattern=r"^[\w*]{1,200}$")], NonNegativeInt], Field(max_length=64)]


class CheckedRange(BaseModel):
    """The largest of each figure among the calls inside the envelope that the kernel got right."""

    model_config = ConfigDict(frozen=True)

    sizes: Largest = {}
    """The sizes of dimensions, and the values of scalars that count something, such as `k`."""
    products: Largest = {}
    """The products of sizes that give the size of a tensor or a workspace, under names such as `tokens*vocab`."""
    extents: Largest = {}
    """The number of elements from the first of each input to its last, gaps included."""
    parts: Annotated[dict[str, "CheckedRange"], Field(max_length=64, exclude_if=lambda parts: not parts)] = {}
    """A change has no figures of its own, but the range of each kernel, by its operator."""

    def __str__(self) -> str:
        """List the limits, to follow the words "up to"."""
        if self.parts:
            return "; and ".join(f"for {operator}, {each}" for operator, each in self.parts.items())
        figures = [f"{name.replace('*', ' × ')} = {most:,}" for name, most in (self.sizes | self.products).items()]
        extents = [f"{most:,} elements of {name}" for name, most in self.extents.items()]
        return "; ".join([*figures, *extents])

    def covers(self, dims: Mapping[str, int]) -> bool:
        """Return whether these sizes, and their products, are within the range."""
        limits = (self.sizes | self.products).items()
        return all(prod(dims.get(factor, 0) for factor in name.split("*")) <= most for name, most in limits)

    def __or__(self, other: "CheckedRange") -> "CheckedRange":
        both = {name: self.parts[name] | other.parts[name] for name in self.parts.keys() & other.parts.keys()}
        figures = {field: _larger(own, getattr(other, field)) for field, own in self if field != "parts"}
        return CheckedRange(**figures, parts=self.parts | other.parts | both)


def _larger(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    return {name: max(one.get(name, 0), other.get(name, 0)) for name in {**one, **other}}
