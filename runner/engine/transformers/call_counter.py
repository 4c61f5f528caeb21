"""Counts the calls to an operator by their sizes."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

from kernels.spec import Spec
from kernels.targets import BLOCK_TOKENS

Sizes = tuple[tuple[str, int], ...]


class CallCounter:
    def __init__(self, spec: Spec) -> None:
        self.calls, self._spec = Counter[Sizes](), spec
        self._names = [name for name in spec.arguments if name in spec.tensors or name == "block_table"]
        self._places = [spec.arguments.index(name) for name in self._names]
        self._sizes_of = cache(self._read_sizes)

    def count(self, args: Sequence[Any]) -> Sizes:
        sizes = self._sizes_of(*[args[place].shape for place in self._places])
        self.calls[sizes] += 1
        return sizes

    def _read_sizes(self, *shapes: Sequence[int]) -> Sizes:
        found: dict[str, int] = {}
        for name, shape in zip(self._names, shapes, strict=True):
            dims = self._spec.tensors.get(name, ())
            if name == "block_table":  # A graph is replayed for any context that its table has room for.
                found["context"] = shape[1] * BLOCK_TOKENS
            elif self._spec.any_rank and dims[0] == "tokens":
                found |= zip(dims, (prod(shape[:-1]), shape[-1]), strict=True)
            else:
                found |= zip(dims, shape, strict=True)
        return tuple((dim, found[dim]) for dim in self._spec.dims)
