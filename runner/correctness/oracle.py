"""The test oracle. It generates each case's inputs and computes its expected outputs, in the supervisor."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.contract import Contract, Kernel, outputs_of, returned_by
from kernels.draw import Tensors
from kernels.spec import Spec
from kernels.tolerance import Bound, allowed_error
from runner.sandbox.messages import Call

_SMALL_ELEMENTS = 2**17
_SENT_ELEMENTS = 2**20


@dataclass
class _CachedCase:
    inputs: Tensors
    plain: tuple[Tensor, ...] | None = None
    reference: list[tuple[Tensor, Tensor | float]] | None = None


class Oracle:
    """Caches the small cases, which the controls ask for again and again, and the latest large one."""

    def __init__(self, contract: Contract, device: str, seed: int) -> None:
        self.contract, self.device = contract, device
        # A child may learn this seed. It must not lead to the one that picks the served requests to check.
        self._seed = int.from_bytes(hashlib.sha256(f"inputs {seed}".encode()).digest()[:6])
        self._cache: dict[str, _CachedCase] = {}
        self._large_key = ""

    @property
    def spec(self) -> Spec:
        return self.contract.spec

    def inputs(self, case: Case) -> Tensors:
        return self._cached(case).inputs

    def request(self, case: Case, *, uninitialised: bool = False) -> tuple[Call, Tensors]:
        """Return the call and the tensors to send to a child. With `uninitialised`, no values are needed or sent."""
        names = [name for name in self.spec.arguments if name not in self.spec.scalars and name != "group"]
        arguments = self.contract.arguments(case, {name: name for name in names})
        # Only a GPU draws the same values however many threads a process has.
        if uninitialised or (self.device == "cuda" and self.spec.elements(case.inner.dims) > _SENT_ELEMENTS):
            return Call(case=case, arguments=arguments, seed=self._seed), {}
        return Call(case=case, arguments=arguments), self.inputs(case)

    def names(self, case: Case) -> Sequence[str]:
        return self.spec.outputs

    def plain(self, case: Case) -> tuple[Tensor, ...]:
        """Return the outputs of plain PyTorch in the case's dtype, which rounds where models do."""
        cached = self._cached(case)
        if cached.plain is None:
            cached.plain = self._run_plain(case)
        return cached.plain

    def bounds(self, case: Case, outputs: tuple[Tensor, ...]) -> Iterator[Bound]:
        """Yield each quantity to compare, with its expected value and its tolerance."""
        cached = self._cached(case)
        if self.contract.reference or not self.contract.bounds:
            cached.reference = cached.reference or list(self._reference(case))
            returned = list(zip(self.names(case), outputs, strict=True))[: len(outputs) - len(self.spec.written)]
            for (name, got), (reference, allowed) in zip(returned, cached.reference, strict=True):
                yield Bound(name, self._without_padding(case, got), reference, allowed)
        if self.contract.bounds:
            yield from self.contract.bounds(outputs, *self.contract.arguments(case, cached.inputs))

    def remark(self, case: Case, outputs: tuple[Tensor, ...]) -> str:
        if not self.contract.remark:
            return ""
        return self.contract.remark(outputs, *self.contract.arguments(case, self.inputs(case)))

    def outputs(self, kernel: Kernel, case: Case) -> tuple[Tensor, ...]:
        """Run a trusted kernel on the case's inputs, in this process, and return its outputs."""
        tensors = {
            name: each.clone() if name in self.spec.outputs else each for name, each in self.inputs(case).items()
        }
        return outputs_of(self.spec, kernel(*self.contract.arguments(case, tensors)), tensors)

    def _run_plain(self, case: Case) -> tuple[Tensor, ...]:
        return self.outputs(self.contract.plain, case)

    def _reference(self, case: Case) -> Iterator[tuple[Tensor, Tensor | float]]:
        contract, plain = self.contract, self.plain(case)
        assert contract.reference
        arguments = contract.arguments(case, to_float64(self.inputs(case)))
        references = returned_by(self.spec, contract.reference(*arguments))
        terms: Sequence[Any] = [None] * len(references)
        if contract.terms:
            terms = returned_by(self.spec, contract.terms(*arguments))
        length = self._longest_sum(case) if contract.terms else 1
        plains = [plain, *([self.outputs(contract.second_plain, case)] if contract.second_plain else [])]
        for together in zip(references, terms, *(each[: len(references)] for each in plains), strict=True):
            reference, summed, *rounded = (self._without_padding(case, each) for each in together)
            errors = (allowed_error(reference, each, summed, length, contract.floor) for each in rounded)
            yield reference, reduce(torch.maximum, errors)

    def _longest_sum(self, case: Case) -> int:
        if self.contract.longest_sum:
            return self.contract.longest_sum(*self.contract.arguments(case, self.inputs(case)))
        return max(case.inner.dims[dim] for dim in (self.spec.reduced, *self.spec.size_domain.also_reduced))

    def _without_padding(self, case: Case, output: Tensor) -> Tensor:
        if not self.contract.padding:
            return output
        rows = self.contract.padding(*self.contract.arguments(case, self.inputs(case)))
        return output.index_put((rows,), output.new_zeros(()))

    def _cached(self, case: Case) -> _CachedCase:
        key = repr(case)
        if key not in self._cache:
            if self._cache.pop(self._large_key, None) and self.device == "cuda":
                torch.cuda.empty_cache()  # The child needs the same memory.
            self._cache[key] = cached = _CachedCase(self.contract.inputs(case.inner, self._seed, self.device))
            if sum(tensor.numel() for tensor in cached.inputs.values()) > _SMALL_ELEMENTS:
                self._large_key = key
        return self._cache[key]


def is_upcastable(tensor: Tensor) -> bool:
    """Return whether the reference gets this tensor in float64. FP8 is left as it is, since its codes are the data."""
    return tensor.is_floating_point() and tensor.element_size() > 1


def to_float64(tensors: Tensors) -> Tensors:
    return {name: each.double() if is_upcastable(each) else each for name, each in tensors.items()}
