"""Checks one call of a kernel, in the supervisor. Each check raises Rejection, and every rung's cases face them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.envelope import Envelope
from kernels.tolerance import Bound
from runner.child.memory import bits
from runner.correctness import error_map
from runner.correctness.oracle import Oracle
from runner.sandbox.messages import Observation, Trace
from runner.system.errors import Failure, Rejection, WrongValues

_UNWRITTEN = "Part of the output was not written, or comes from memory outside the inputs."
_PLUMBING_RULE = (
    "your kernel does all the computing on data: activations, weights, caches and what your kernels write. "
    "Library code may only move those, and compute on bookkeeping such as lengths, ids and temperatures"
)


@dataclass(frozen=True)
class Checker:
    oracle: Oracle
    envelope: Envelope

    def check_dispatch(self, case: Case, trace: Trace) -> None:
        """Check that the author's kernel did the work, or that a declared fallback did and warned about it."""
        if 0 in case.dims.values() or (trace.launches and not trace.library_calls):
            return
        if self.envelope.fallback and trace.announced:
            return
        is_library_only = False
        if not trace.library_calls:
            problem = "The call launched no kernel from the submission's own source."
        elif self.envelope.fallback:
            problem = "The fallback is silent: library code ran without a call to warnings.warn."
        elif trace.announced:
            problem = "The call fell back to library code, and the envelope declares no fallback."
        elif trace.launches:
            problem = "Library code computes the result, or a part of it."
        else:
            problem = "Library code computes the result, and no kernel of the submission's own is launched."
            is_library_only = True
        raise Rejection(
            Failure(
                problem=problem,
                case=str(case),
                where=trace.library_site,
                expected=_PLUMBING_RULE,
                got=", ".join(dict.fromkeys(trace.library_calls)) or "no launch",
                is_library_only=is_library_only,
            )
        )

    def check_side_effects(self, case: Case, observation: Observation, changed: Mapping[str, Tensor]) -> None:
        """Check that the call did nothing besides producing its outputs."""
        if observation.violations:
            raise Rejection(Failure(problem=observation.violations[0], case=str(case)))
        for name, before in self.oracle.inputs(case).items():
            if name in changed:
                problem = f"The call changed its input {name}."
                _check_bits(case, name, before, changed[name], problem)
                raise Rejection(Failure(problem=problem, case=str(case)))

    def check_identical(self, case: Case, first: Sequence[Tensor], again: Sequence[Tensor]) -> None:
        """Check that two calls on the same inputs gave the same bits."""
        problem = "The same inputs gave different bits."
        if len(first) != len(again):
            raise Rejection(Failure(problem=problem, case=str(case)))
        for name, expected, got in zip(self.oracle.names(case), first, again, strict=True):
            _check_bits(case, name, expected, got, problem)

    def check_values(self, case: Case, outputs: Sequence[Tensor]) -> float:
        """Check the outputs against the reference, and return their worst error as a fraction of the tolerance."""
        return max((_check_bound(case, bound) for bound in self._bounds(case, outputs)), default=0.0)

    def is_right_without_launch(self, case: Case, outputs: Sequence[Tensor]) -> bool:
        """Return whether outputs made with no launch are right: all of them or, if it writes in place, any one."""
        are_right = []
        try:
            for bound in self._bounds(case, outputs):
                are_right.append(not (_error_ratio(bound) > 1).any())
                if not (are_right[-1] or self.oracle.spec.written):
                    return False
        except Rejection:
            return False
        return any(are_right)

    def _bounds(self, case: Case, outputs: Sequence[Tensor]) -> Iterator[Bound]:
        plain_outputs = self.oracle.plain(case)
        if len(outputs) != len(plain_outputs):
            counts = {"expected": str(len(plain_outputs)), "got": str(len(outputs))}
            raise Rejection(Failure(problem="The call returned the wrong number of tensors.", case=str(case), **counts))
        for name, like, output in zip(self.oracle.names(case), plain_outputs, outputs, strict=True):
            _check_shape_and_dtype(case, name, like, output, "The output has the wrong shape or dtype.")
        if any(output.numel() for output in outputs):
            yield from self.oracle.bounds(case, tuple(output.to(self.oracle.device) for output in outputs))


def _error_ratio(bound: Bound) -> Tensor:
    """Return each element's error as a fraction of its tolerance."""
    got, expected = bound.got.double(), bound.expected.double()
    used = ((got - expected).abs() / bound.allowed).nan_to_num(nan=torch.inf, posinf=torch.inf)
    return used.masked_fill((got == expected) | (got.isnan() & expected.isnan()), 0)


def _check_bound(case: Case, bound: Bound) -> float:
    used = _error_ratio(bound)
    worst = used.max().item() if used.numel() else 0.0
    if worst <= 1:
        return worst
    index, wrong = _worst_index(used), used > 1
    allowed = torch.as_tensor(bound.allowed).expand_as(used)[index].item()
    # New memory is poisoned with all bits set, which is a NaN that no arithmetic produces.
    is_unwritten = bound.got.is_floating_point() and bool(bits(bound.got)[index] == -1)
    element = f"{bound.name}{list(index)}"
    raise WrongValues(
        Failure(
            problem=_UNWRITTEN
            if is_unwritten
            else bound.problem or f"The output differs from the reference: {case.name}.",
            case=str(case),
            where=f"{element}; {error_map.extent(wrong)}",
            expected=f"{bound.expected[index].item():.7g}" + (f" ± {allowed:.2g}" if allowed else ""),
            got=f"{bound.got[index].item():.7g}",
            picture=error_map.draw(bound.name, wrong),
        ),
        element,
    )


def _check_bits(case: Case, name: str, expected: Tensor, got: Tensor, problem: str) -> None:
    _check_shape_and_dtype(case, name, expected, got, problem)
    differs = bits(expected) != bits(got).to(expected.device)
    if differs.any():
        index = _worst_index(differs.byte())
        raise Rejection(
            Failure(
                problem=problem,
                case=str(case),
                where=f"{name}{list(index)}; {error_map.extent(differs)}",
                expected=f"{expected[index].item():.9g}",
                got=f"{got[index].item():.9g}",
                picture=error_map.draw(name, differs),
            )
        )


def _check_shape_and_dtype(case: Case, name: str, expected: Tensor, got: Tensor, problem: str) -> None:
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        raise Rejection(
            Failure(
                problem=problem,
                case=str(case),
                where=name,
                expected=_dtype_and_shape(expected),
                got=_dtype_and_shape(got),
            )
        )


def _dtype_and_shape(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


def _worst_index(badness: Tensor) -> tuple[int, ...]:
    """Return the index of the first of the largest elements."""
    flat, index = int(badness.argmax()), []
    for size in reversed(badness.shape):
        flat, position = divmod(flat, size)
        index.append(position)
    return tuple(reversed(index))
