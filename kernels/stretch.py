"""Stretches the inputs of a small call to those of a huge one, whose right outputs are then copies of the small ones.

Rows are either repeated, or spread out among zeros with the indices that point to them changed to match.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil, prod
from random import Random

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.size_domain import Names
from kernels.spec import Spec

Rows = dict[str, list[int]]
"""For each stretched dimension, one row of the huge call for each row of the small one."""

_BOUNDARIES = (2**32, 2**31, 2**30, 2**29, 2**28)
"""Where offsets of 32 bits end, in elements and in the bytes of each width of element."""
_LEAST_SAMPLES = 2


@dataclass(frozen=True)
class Run:
    """The `target` rows of a huge tensor hold the `source` rows of the small one, over and over."""

    source: range
    target: range


@dataclass(frozen=True)
class Stretch:
    spec: Spec
    case: Case
    core: Mapping[str, Tensor]
    """The inputs of the small call."""

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of an input of the huge call."""
        shape = self.stretched(self.dims(name), self.core[name].shape)
        return (shape[0] + 1,) if name in self.spec.size_domain.offsets and self._is_stretched(name) else shape

    def stretched(self, dims: Names, shape: Sequence[int]) -> tuple[int, ...]:
        return (*map(self.sizes.get, dims, shape), *shape[len(dims) :])

    def dims(self, name: str) -> Names:
        return self.spec.tensors.get(name) or self.spec.size_domain.bookkeeping.get(name, ())

    def has_gaps(self, name: str) -> bool:
        return bool(set(self.dims(name)) & self.places.keys())

    def write(self, name: str, target: Tensor) -> None:
        """Write an input of the huge call into memory that holds zeros."""
        domain, source, dims = self.spec.size_domain, self.core[name].to(target.device), self.dims(name)
        if name in domain.offsets and self._is_stretched(name):
            split = self.runs.get(domain.offsets[name], ())
            counts = source.diff()
            if split and not domain.is_ragged:
                counts[counts > 0] = source.new_tensor([len(run.target) for run in split])
            self._copy(counts, target[1:], dims)
            target.copy_(target.cumsum(0))
            return
        if name in domain.indices:
            source = self._moved(name, source)
            if self.has_gaps(name) and name != "positions":  # A row of padding has no slot, and position 0.
                target.fill_(-1)
        self._copy(source, target, dims)

    def samples(self, draw: Random) -> Iterator[Rows]:
        """Choose the rows to check: the first, the last, those round each boundary, and the rest at random."""
        shown = dict.fromkeys(dim for dims in self.spec.size_domain.outputs for dim in dims if dim in self.runs)
        wanted = {dim: self._wanted(dim) for dim in shown}
        most = max((len(each) for rows in wanted.values() for each in rows), default=0)
        is_repeated = any(len(run.target) > len(run.source) for dim in shown for run in self.runs[dim])
        for index in range(max(most, _LEAST_SAMPLES) if is_repeated else 1):
            yield {
                dim: [
                    rows[index] if index < len(rows) else draw.choice(copies)
                    for rows, copies in zip(wanted[dim], self._copies(dim), strict=True)
                ]
                for dim in shown
            }

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Return the size in the huge call of each dimension that is stretched."""
        domain, dims, core = self.spec.size_domain, self.case.dims, self.case.core or {}
        sizes = {dim: dims[dim] for dim, size in core.items() if size < dims[dim] or dim in domain.spread}
        for dim, (base, ratio) in domain.derived.items():
            if base in sizes and domain.is_ragged:
                sizes[dim] = self._length(dim) * (dims[base] // core[base])
            elif base in sizes:
                sizes[dim] = ceil(dims[base] * ratio)
        return sizes

    @cached_property
    def runs(self) -> dict[str, list[Run]]:
        domain = self.spec.size_domain
        runs = {dim: [Run(range(self._length(dim)), range(size))] for dim, size in self.sizes.items()}
        for dim, places in self.places.items():
            runs[dim] = [Run(range(row, row + 1), range(at, at + 1)) for row, at in sorted(places.items())]
        for name, dim in domain.offsets.items():
            if dim in runs and not domain.is_ragged:  # Each group repeats its own rows.
                size, length = self.sizes[dim], self._length(dim)
                spans = [span for span in pairwise(self.core[name].tolist()) if span[0] < span[1]]
                runs[dim] = [Run(range(a, b), range(a * size // length, b * size // length)) for a, b in spans]
        return runs

    @cached_property
    def places(self) -> dict[str, dict[int, int]]:
        """Map the rows of each spread dimension to their places. Those in use get the ones where faults show."""
        places = {}
        for dim in self.sizes.keys() & set(self.spec.size_domain.spread):
            first = int(dim in self.spec.size_domain.null_first)
            used, size = [row for row in self._used(dim) if row >= first], self.sizes[dim]
            is_output = any(dim in dims for dims in self.spec.size_domain.outputs)
            unused = sorted(set(range(first, self._length(dim))) - set(used)) if is_output else []
            others = Random(f"{self.case} {dim}").sample(range(first, size), len(used) + len(unused))
            best = [row for row in dict.fromkeys([*self._landmarks(dim), *others]) if row >= first]
            places[dim] = dict(zip(used + unused, sorted(best[: len(used)]) + best[len(used) :], strict=False))
            places[dim] |= {0: 0} if first else {}
        return places

    def _used(self, dim: str) -> list[int]:
        domain = self.spec.size_domain
        for name, (table, *inner) in domain.indices.items():
            if table == dim:
                rows = self.core[name][self.core[name] >= 0] // prod(self.case.dims[each] for each in inner)
                return sorted(set(rows.tolist()))
        for name in domain.offsets:
            if self.dims(name) == (dim,):
                return [row for row, count in enumerate(self.core[name].diff().tolist()) if count]
        return list(range(self._length(dim)))

    def _landmarks(self, dim: str) -> list[int]:
        """List the rows at which a fault is likeliest to show, the likeliest first."""
        sizes, size = {**self.case.dims, **self.sizes}, self.sizes[dim]
        strides = [prod(self.shape(name)[1:]) for name in self.core if self.dims(name)[:1] == (dim,)]
        outputs = [dims[1:] for dims in self.spec.size_domain.outputs if dims[0] == dim]
        strides += [prod(sizes.get(each, 1) for each in dims) for dims in outputs]
        crossed = [(boundary - 1) // stride for boundary in _BOUNDARIES for stride in strides] + [2**16 - 1]
        crossed = [row for row in crossed if row < size]
        rows = [size - 1, *(row + 1 for row in crossed[:2]), 0, *(row + side for row in crossed for side in (0, 1))]
        return [row for row in dict.fromkeys(rows) if row < size]

    def _copies(self, dim: str) -> list[range]:
        """List where the copies of each row of the small call lie."""
        return [run.target[at :: len(run.source)] for run in self.runs[dim] for at in range(len(run.source))]

    def _wanted(self, dim: str) -> list[list[int]]:
        """List the copies of each row that must be checked. Its last is always one, since tails are what gets lost."""
        landmarks = self._landmarks(dim)
        return [list(dict.fromkeys([each[-1], *filter(each.__contains__, landmarks)])) for each in self._copies(dim)]

    def _moved(self, name: str, indices: Tensor) -> Tensor:
        table, *inner = self.spec.size_domain.indices[name]
        if not (places := self.places.get(table)):
            return indices
        unit, shifts = prod(self.case.dims[each] for each in inner), indices.new_zeros(self._length(table))
        shifts[list(places)] = indices.new_tensor([(at - row) * unit for row, at in places.items()])
        return indices + shifts[indices.clamp(min=0) // unit] * (indices >= 0)

    def _copy(self, source: Tensor, target: Tensor, dims: Names, axis: int = 0) -> None:
        """Copy with views alone, since torch splits a copy that 32 bits cannot index."""
        axis = next((at for at in range(axis, len(dims)) if dims[at] in self.runs), -1)
        if axis < 0:
            target.copy_(source)
            return
        for run in self.runs[dims[axis]]:
            part, done = target.narrow(axis, run.target.start, len(run.target)), len(run.source)
            self._copy(source.narrow(axis, run.source.start, done), part.narrow(axis, 0, done), dims, axis + 1)
            while more := min(done, len(run.target) - done):
                part.narrow(axis, done, more).copy_(part.narrow(axis, 0, more))
                done += more

    def _length(self, dim: str) -> int:
        """Return a dimension's size in the small call."""
        name = next(name for name in self.core if dim in self.dims(name))
        return self.core[name].shape[self.dims(name).index(dim)] - (name in self.spec.size_domain.offsets)

    def _is_stretched(self, name: str) -> bool:
        return any(dim in self.sizes for dim in self.dims(name))


def sample(tensor: Tensor, dims: Names, rows: Rows) -> Tensor:
    """Gather the chosen rows of a huge tensor into one of the small call's shape."""
    for axis, dim in enumerate(dims):
        if dim in rows:
            tensor = torch.stack([tensor.select(axis, row) for row in rows[dim]], axis)
    return tensor
