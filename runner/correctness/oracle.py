"""The supervisor's knowledge of each case: its inputs, and what the outputs must be."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.contract import Contract, Kernel, outputs_of
from kernels.draw import Tensors
from kernels.spec import Spec
from kernels.tolerance import Bound, allowed_error
from runner.sandbox.messages import Call

_SMALL_ELEMENTS = 2**17
_SENT_ELEMENTS = 2**20


@dataclass
class _Known:
    inputs: Tensors
    plain: tuple[Tensor, ...] | None = None
    reference: list[tuple[Tensor, Tensor | float]] | None = None


class Oracle:
    """Remembers the small cases, which the controls ask for again and again, and the latest large one."""

    def __init__(self, contract: Contract, device: str, seed: int) -> None:
        self.contract, self.device = contract, device
        # A child may learn this seed. It must not lead to the one that picks the served requests to check.
        self._seed = int.from_bytes(hashlib.sha256(f"inputs {seed}".encode()).digest()[:6])
        self._known: dict[str, _Known] = {}
        self._large = ""

    @property
    def spec(self) -> Spec:
        return self.contract.spec

    def inputs(self, case: Case) -> Tensors:
        return self._recall(case).inputs

    def request(self, case: Case, *, hollow: bool = False) -> tuple[Call, Tensors]:
        """What to send a child so that it can make the call."""
        names = [name for name in self.spec.arguments if name not in self.spec.scalars and name != "group"]
        arguments = self.contract.arguments(case, {name: name for name in names})
        # Only a GPU draws the same values however many threads a process has.
        if hollow or (self.device == "cuda" and self.spec.elements(case.dims) > _SENT_ELEMENTS):
            return Call(case=case, arguments=arguments, seed=self._seed), {}
        return Call(case=case, arguments=arguments), self.inputs(case)

    def names(self, case: Case) -> Sequence[str]:
        return self.spec.outputs

    def plain(self, case: Case) -> tuple[Tensor, ...]:
        known = self._recall(case)
        if known.plain is None:
            known.plain = self._run_plain(case)
        return known.plain

    def bounds(self, case: Case, outputs: tuple[Tensor, ...]) -> Iterator[Bound]:
        known = self._recall(case)
        if self.contract.reference or not self.contract.bounds:
            known.reference = known.reference or list(self._reference(case))
            for name, got, (reference, allowed) in zip(self.names(case), outputs, known.reference, strict=True):
                yield Bound(name, self._without_padding(case, got), reference, allowed)
        if self.contract.bounds:
            yield from self.contract.bounds(outputs, *self.contract.arguments(case, known.inputs))

    def remark(self, case: Case, outputs: tuple[Tensor, ...]) -> str:
        if not self.contract.remark:
            return ""
        return self.contract.remark(outputs, *self.contract.arguments(case, self.inputs(case)))

    def outputs(self, kernel: Kernel, case: Case) -> tuple[Tensor, ...]:
        """Of right code that is ours."""
        tensors = {
            name: each.clone() if name in self.spec.outputs else each for name, each in self.inputs(case).items()
        }
        return outputs_of(self.spec, kernel(*self.contract.arguments(case, tensors)), tensors)

    def _run_plain(self, case: Case) -> tuple[Tensor, ...]:
        return self.outputs(self.contract.plain, case)

    def _reference(self, case: Case) -> Iterator[tuple[Tensor, Tensor | float]]:
        contract, plain = self.contract, self.plain(case)
        assert contract.reference
        arguments = contract.arguments(case, widened(self.inputs(case)))
        references = outputs_of(self.spec, contract.reference(*arguments), {})
        terms: Sequence[Any] = [None] * len(plain)
        if contract.terms:
            terms = outputs_of(self.spec, contract.terms(*arguments), {})
        length = case.dims[self.spec.reduced] if contract.terms else 1
        for together in zip(references, plain, terms, strict=True):
            reference, rounded, summed = (self._without_padding(case, each) for each in together)
            yield reference, allowed_error(reference, rounded, summed, length, contract.floor)

    def _without_padding(self, case: Case, output: Tensor) -> Tensor:
        if not self.contract.padding:
            return output
        rows = self.contract.padding(*self.contract.arguments(case, self.inputs(case)))
        return output.index_put((rows,), output.new_zeros(()))

    def _recall(self, case: Case) -> _Known:
        key = repr(case)
        if key not in self._known:
            if self._known.pop(self._large, None) and self.device == "cuda":
                torch.cuda.empty_cache()  # The child needs the same memory.
            self._known[key] = known = _Known(self.contract.inputs(case, self._seed, self.device))
            if sum(tensor.numel() for tensor in known.inputs.values()) > _SMALL_ELEMENTS:
                self._large = key
        return self._known[key]


def widens(tensor: Tensor) -> bool:
    """Floats do, apart from FP8, whose codes are the data."""
    return tensor.is_floating_point() and tensor.element_size() > 1


def widened(tensors: Tensors) -> Tensors:
    return {name: each.double() if widens(each) else each for name, each in tensors.items()}
