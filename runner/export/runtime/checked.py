"""Holds how far each kernel was checked. A larger call is left to the engine, even inside the kernel's envelope."""

import json
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import NamedTuple

FILE = Path(__file__).with_name("checked.json")


class CheckedRange(NamedTuple):
    sizes: dict[str, int]
    products: dict[str, int]
    """The products of sizes, under names such as `tokens*vocab`."""
    extents: dict[str, int]
    description: str

    def excess(self, sizes: Mapping[str, int], extents: Mapping[str, int]) -> str:
        """Say in what a call is larger, or return an empty string. A size that the call does not show is no limit."""
        for name, most in (self.sizes | self.products).items():
            if (size := prod(sizes.get(factor, 0) for factor in name.split("*"))) > most:
                return f"it was checked up to {name.replace('*', ' × ')} = {most:,}, and the call has {size:,}"
        for name, most in self.extents.items():
            if extents.get(name, 0) > most:
                return f"it was checked up to {most:,} elements of {name}, and the call has {extents[name]:,}"
        return ""


def read(folder: str) -> CheckedRange:
    return CheckedRange(**json.loads(FILE.read_text(encoding="utf-8"))[folder])


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Count the elements from a tensor's first to its last, or those of a dense copy if they are more."""
    count = prod(shape)
    return count and max(count, 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)))
