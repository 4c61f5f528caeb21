"""Composes a fusion's reference and tolerance. Each part's error is carried, to first order, through the later ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kernels.contract import Contract
from kernels.families import fp8
from kernels.fusion.parts import Run, one_or_all, several
from kernels.fusion.runs import CACHE_WRITE
from kernels.tolerance import Bound, allowed_error


class _Exact(NamedTuple):
    value: Any
    terms: Tensor | None = None
    """The magnitude that its error is relative to, besides its own. None if it has only been rounded."""

    @property
    def size(self) -> Tensor:
        size: Tensor = self.value.abs() if self.terms is None else torch.hypot(self.value, self.terms)
        return size


@dataclass(frozen=True)
class Tolerance:
    run: Run
    contracts: Sequence[Contract]

    def reference(self, *args: Any) -> Any:
        return one_or_all(self.run.results(args, self._reference))

    def terms(self, *args: Any) -> Any:
        return one_or_all(tuple(each.terms for each in self.run.results(list(map(_Exact, args)), self._with_terms)))

    def of_the_caches(self, outputs: tuple[Tensor, ...], *args: Any) -> Iterator[Bound]:
        """Hold each new key and value to the tolerance of the part that computed it. All else must be exact."""
        at, given = self.run.names.index(CACHE_WRITE), dict(zip(self.run.arguments, args, strict=True))
        computed, slots = self._before(at, args), given["slots"]
        for name, cache, got in zip("kv", self.run.written, outputs[-2:], strict=True):
            new, allowed = computed.get(name) or (given[name].double(), None)
            old = given[cache].double()
            bound = 0.0 if allowed is None else _written(torch.zeros_like(old), allowed, slots)
            yield Bound(cache, got, _written(old, new, slots), bound)

    def of_a_quantiser(self, outputs: tuple[Tensor, ...], *args: Any) -> Iterator[Bound]:
        """Apply the quantiser's own bounds, allowing any input that the tolerance before it would have accepted."""
        (x, error), *rest = self._before(-1, args).values()
        yield from fp8.bounds(outputs[:2], x, error)
        for name, got, (exact, allowed) in zip(self.contracts[0].spec.outputs[1:], outputs[2:], rest, strict=True):
            yield Bound(name, got, exact, allowed)

    def _before(self, stop: int, args: Sequence[Any]) -> dict[str, tuple[Tensor, Tensor]]:
        """Return each value that is waiting before a part, with its allowed error."""
        run, given = self.run, dict(zip(self.run.arguments, args, strict=True))
        unread = dict.fromkeys(run.written)
        wide = [_Exact(_in_float64(each)) for each in (given | unread).values()]
        exact = run.walk(wide, self._with_terms, stop)
        plain = run.walk(args, lambda index, inputs: several(self.contracts[index].plain(*inputs)), stop)
        length = self._longest_sum(stop, given)
        return {
            name: (value, allowed_error(value, plain[name], terms, 1 if terms is None else length))
            for name, (value, terms) in exact.items()
        }

    def _longest_sum(self, stop: int, given: dict[str, Any]) -> int:
        lengths = [1]
        for part in self.run.parts[:stop]:
            summed = (part.spec.reduced, *part.spec.size_domain.also_reduced)
            for name, dims in part.by_fusions_arguments(part.spec.tensors).items():
                lengths += [size for dim, size in zip(dims, given[name].shape, strict=True) if dim in summed]
        return max(lengths)

    def _reference(self, index: int, inputs: list[Any]) -> Sequence[Tensor]:
        if reference := self.contracts[index].reference:
            return several(reference(*inputs))
        k, v, k_cache, v_cache, slots = inputs
        if index == len(self.contracts) - 1:  # No part reads them, and `of_the_caches` checks them.
            return k_cache, v_cache
        return _written(k_cache, k, slots), _written(v_cache, v, slots)

    def _with_terms(self, index: int, inputs: list[_Exact]) -> list[_Exact]:
        contract, values = self.contracts[index], [each.value for each in inputs]
        outputs, terms = self._reference(index, values), None
        if contract.carried and index:
            flowing = [each for name, each in zip(contract.spec.arguments, inputs, strict=True) if name in _FLOWING]
            terms = several(contract.carried([each.size for each in flowing], *values))
        elif contract.terms:
            terms = several(contract.terms(*values))
        return list(map(_Exact, outputs, terms or [None] * len(outputs)))


_FLOWING = ("x", "residual", "q", "k")


def _written(cache: Tensor, new: Tensor, slots: Tensor) -> Tensor:
    return cache.flatten(0, 1).index_copy(0, slots[slots >= 0], new[slots >= 0]).view(cache.shape)


def _in_float64(arg: Any) -> Any:
    return arg.double() if isinstance(arg, Tensor) and arg.is_floating_point() else arg
