"""Defines the half of an operator's contract that needs torch: its reference, its test inputs and its controls."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.domain import Distribution, Domain
from kernels.draw import Draw, Tensors
from kernels.draw import Values as Values
from kernels.spec import ORDINARY, Dims, Spec
from kernels.targets import Target
from kernels.tolerance import Bound
from kernels.variants import Variants

Kernel = Callable[..., Any]


@dataclass(frozen=True)
class Control:
    """A control is the operator broken on purpose, which the cases of `rung` must catch."""

    name: str
    rung: str
    kernel: Kernel
    shows_in: Callable[[Case], bool] = lambda case: True
    """Says if a case can reveal the fault. The control does not apply to an envelope with no such case."""


@dataclass(frozen=True)
class Edge:
    """An edge case has inputs with an awkward structure, at sizes near `dims`."""

    values: Values
    dims: Dims = field(default_factory=dict)
    """They may include a feature that is a size, such as a window."""
    only_vllm: bool = False
    """Set if only vLLM makes such a call, so that kernels for other engines are not held to it."""


@dataclass(frozen=True, kw_only=True)
class Contract:
    spec: Spec
    plain: Kernel
    """The operator in plain PyTorch, rounding where models do. It fixes the outputs' shapes and dtypes."""
    second_plain: Kernel | None = None
    """The same with other roundings, if kernels commonly have those. The tolerance allows for the worse of the two."""
    reference: Kernel | None = None
    """The formula for the outputs that are returned, given float64 inputs. It shares no code with `plain`."""
    terms: Kernel | None = None
    """Returns the magnitude of what was summed into each output, for sums that may cancel. It is given float64 inputs.
    """
    carried: Kernel | None = None
    """Takes the place of `terms` after other parts of a fusion. It is first given a list with the magnitudes to which
    the errors of its activations are relative."""
    longest_sum: Callable[..., int] | None = None
    """Given the inputs, counts the terms of the longest sum, where no dimension is that number."""
    floor: float = 0.0
    """Raises the dtype's least tolerance, where the hardware itself sums in fewer bits than float32."""
    bounds: Callable[..., Iterable[Bound]] | None = None
    """Checks the outputs where several answers are right, instead of `reference` or after it. It is given the outputs,
    and then the inputs."""
    padding: Callable[..., Tensor] | None = None
    """Given the inputs, marks the rows of the outputs that nothing reads, which `reference` does not apply to."""
    remark: Callable[..., str] | None = None
    """Says which of the right answers a kernel gave. It takes the same arguments as `bounds`."""

    ordinary: Values
    edges: Mapping[str, Edge] = field(default_factory=dict)
    hard: Mapping[str, Values]
    """Numerically hard values. Like `edges`, each returns only the inputs that differ from ordinary ones."""
    domain: Domain
    """The values from which further cases are drawn, beside these fixed ones."""
    far: Mapping[str, Values] = field(default_factory=dict)
    """The values that the spec's `size_domain` names. Each returns all the inputs: ordinary ones may be too large."""
    served: Values | None = None
    """Returns lengths and settings as in serving for a timed case, if the values decide how much work there is."""

    controls: tuple[Control, ...]
    honest: Mapping[str, Kernel] = field(default_factory=dict)
    """Other correct ways to compute the operator, which the tolerance must accept."""
    variants: Variants = field(default_factory=Variants)
    ranks: int = 1

    @property
    def named_values(self) -> dict[str, Values]:
        shaped: dict[str, Edge | Distribution] = {**self.edges, **self.domain.distributions}
        return {name: each.values for name, each in shaped.items()} | dict(self.hard)

    def edge_sizes(self, target: Target) -> dict[str, Dims]:
        return {name: edge.dims for name, edge in self.edges.items() if target.seats_in_vllm or not edge.only_vllm}

    def inputs(self, case: Case, seed: int, device: str, *, uninitialised: bool = False) -> Tensors:
        """Draw the case's tensors, all dense. A collective's have a leading dimension of ranks."""
        draw = Draw(self.spec, case, seed, device, self.variants, self.ranks, uninitialised)
        tensors = self.far.get(case.values, self.ordinary)(draw)
        if case.values not in (ORDINARY, *self.far):
            tensors |= self.named_values[case.values](draw)
        if case.request_tokens and self.served:
            tensors |= self.served(draw)
        for name in self.spec.tensors:
            tensor = tensors[name].to(getattr(torch, self.spec.own_dtypes.get(name, case.dtype)))
            if case.arrangements.get(name) == "broadcast":
                tensor = tensor[(slice(0, 1),) * (1 + (self.ranks > 1))].expand_as(tensor)
            tensors[name] = tensor
        for name, (low, high) in case.exponents.items():
            if name in tensors and tensors[name].is_floating_point():  # An author's inputs may differ by size.
                tensors[name] = draw.scaled(tensors[name], low, high)
        return {name: tensor.contiguous() for name, tensor in tensors.items()}

    def arguments(self, case: Case, tensors: Mapping[str, object]) -> list[Any]:
        """Return the call's arguments in order, with None for a collective's group and for an unused feature."""
        scalars = {name: case.scalars.get(name, values[0]) for name, values in self.spec.scalars.items()}
        scalars |= {name: min(scalars[name], case.dims[dim]) for name, dim in self.spec.at_most.items()}
        given = {name: each for name, each in tensors.items() if name not in self.spec.features or case.uses([name])}
        return [{"dtype": getattr(torch, case.dtype), **scalars, **given}.get(name) for name in self.spec.arguments]


def with_allocated_out(kernel: Kernel) -> Kernel:
    """Wrap a kernel that takes `out` as one that returns its result. Only what it writes to `out` counts."""

    def call(first: Tensor, *rest: Any) -> Tensor:
        out = first.new_empty(first.shape, dtype=rest[-1] if rest and isinstance(rest[-1], torch.dtype) else None)
        kernel(first, *rest, out=out[:])  # A view, so that pointing it at other memory changes nothing.
        return out

    return call


def outputs_of(spec: Spec, returned: object, tensors: Mapping[str, Tensor]) -> tuple[Any, ...]:
    """Collect a call's results, in the order of the spec's outputs."""
    written = tuple(tensors[name] for name in spec.written)
    return written if spec.is_in_place else (*returned_by(spec, returned), *written)


def returned_by(spec: Spec, returned: object) -> tuple[Any, ...]:
    """Collect those results of a call that are not written in place."""
    is_one = len(spec.outputs) - len(spec.written) == 1
    return tuple(returned) if isinstance(returned, tuple | list) and not is_one else (returned,)
