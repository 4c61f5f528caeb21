"""The half of an operator's contract that needs torch: what is right, and what is hard."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.draw import Draw, Tensors
from kernels.spec import ORDINARY, Dims, Spec
from kernels.targets import Target
from kernels.tolerance import Bound
from kernels.variants import Variants

Kernel = Callable[..., Any]
Values = Callable[[Draw], Tensors]


@dataclass(frozen=True)
class Control:
    """The operator broken on purpose. The cases of `rung` must catch it."""

    name: str
    rung: str
    kernel: Kernel
    shows_in: Callable[[Case], bool] = lambda case: True
    """What a case needs for the fault to show. The control does not apply to an envelope with no such case."""


@dataclass(frozen=True)
class Edge:
    """Inputs with an awkward structure, at sizes near `dims`."""

    values: Values
    dims: Dims = field(default_factory=dict)
    only_vllm: bool = False
    """No other engine makes such a call, so no other target's kernel is held to it."""


@dataclass(frozen=True, kw_only=True)
class Contract:
    spec: Spec
    plain: Kernel
    """The operator in plain PyTorch, rounding where models do. It fixes the outputs' shapes and dtypes."""
    reference: Kernel | None = None
    """The formula, given float64 inputs. It shares no code with `plain`."""
    terms: Kernel | None = None
    """For outputs that are sums and may cancel: the size of what was summed. Given float64 inputs."""
    floor: float = 0.0
    """In place of a dtype's lower floor, where the hardware itself sums in fewer bits than float32."""
    bounds: Callable[..., Iterable[Bound]] | None = None
    """In place of `reference` or after it, where several answers are right. Given the outputs, then the inputs."""
    padding: Callable[..., Tensor] | None = None
    """Beside `reference`: which rows of the outputs nothing reads, and may hold anything. Given the inputs."""
    remark: Callable[..., str] | None = None
    """Says which of the right answers it was. Given the same."""

    ordinary: Values
    edges: Mapping[str, Edge] = field(default_factory=dict)
    hard: Mapping[str, Values]
    """Like `edges`, each gives the inputs that differ from ordinary ones."""
    served: Values | None = None
    """The same for a case that is timed, where values decide the work: lengths and settings as in serving."""

    controls: tuple[Control, ...]
    honest: Mapping[str, Kernel] = field(default_factory=dict)
    """Other right ways to compute it, which the tolerance must let through."""
    variants: Variants = field(default_factory=Variants)
    ranks: int = 1

    def edge_sizes(self, target: Target) -> dict[str, Dims]:
        return {name: edge.dims for name, edge in self.edges.items() if target.seats_in_vllm or not edge.only_vllm}

    def inputs(self, case: Case, seed: int, device: str, *, hollow: bool = False) -> Tensors:
        """The case's tensors, dense. A collective's have a leading dimension of ranks."""
        draw = Draw(self.spec, case, seed, device, self.variants, self.ranks, hollow)
        tensors = self.ordinary(draw)
        if case.values != ORDINARY:
            tensors |= (self.edges[case.values].values if case.values in self.edges else self.hard[case.values])(draw)
        if case.request_tokens and self.served:
            tensors |= self.served(draw)
        for name in self.spec.tensors:
            tensor = tensors[name].to(getattr(torch, self.spec.own_dtypes.get(name, case.dtype)))
            if case.arrangements.get(name) == "broadcast":
                tensor = tensor[(slice(0, 1),) * (1 + (self.ranks > 1))].expand_as(tensor)
            tensors[name] = tensor
        return {name: tensor.contiguous() for name, tensor in tensors.items()}

    def arguments(self, case: Case, tensors: Mapping[str, object]) -> list[Any]:
        """The call's arguments in order. A collective's group is None."""
        scalars = {name: case.scalars.get(name, values[0]) for name, values in self.spec.scalars.items()}
        scalars |= {name: min(scalars[name], case.dims[dim]) for name, dim in self.spec.at_most.items()}
        return [{"dtype": getattr(torch, case.dtype), **scalars, **tensors}.get(name) for name in self.spec.arguments]


def given_out(kernel: Kernel) -> Kernel:
    """A kernel that takes `out`, as one that returns its result. Only what it writes there counts."""

    def call(first: Tensor, *rest: Any) -> Tensor:
        out = first.new_empty(first.shape)
        kernel(first, *rest, out=out[:])  # A view, so that pointing it at other memory changes nothing.
        return out

    return call


def outputs_of(spec: Spec, returned: object, tensors: Mapping[str, Tensor]) -> tuple[Any, ...]:
    """What a call produced, in the order of the spec's outputs."""
    if spec.is_in_place:
        return tuple(tensors[name] for name in spec.outputs)
    return tuple(returned) if isinstance(returned, tuple | list) and len(spec.outputs) != 1 else (returned,)
