"""Defines the custom ops by which a kernel gets into a compiled graph.

While vLLM traces its model, each seat runs vLLM's own code between `begin` and `end`, which only mark it. For each
range of batch sizes, `rewriting` then puts `call` in its place, or removes the marks. So the sizes that no kernel
covers compile to what stock vLLM compiles, with all its fusions.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import cache_write
from .plugin import SEATS
from .sites import KERNELS, Site

_NAMESPACE = "headroom"
_EXACT_STRIDES = [torch.Tag.needs_exact_strides]
"""Inductor hands the tensors over with the strides that they have, and makes no copy."""
_library = torch.library.Library(_NAMESPACE, "FRAGMENT")
_library.define("begin(str operator, Tensor[] tensors, float eps, str variants) -> Tensor")
_library.define("end(Tensor begun, Tensor[] outputs) -> Tensor[]")
_library.define("call(str signature, Tensor[] tensors) -> Tensor[]", tags=_EXACT_STRIDES)
_library.define("overwrite(str signature, Tensor(a!)[] written, Tensor[] tensors) -> ()", tags=_EXACT_STRIDES)


class Output(NamedTuple):
    """Describes an output as the rest of the graph was compiled to expect it. Its first dimension is the tokens."""

    sizes: list[int]
    """The dimensions after the first."""
    dtype: str
    is_column_major: bool

    def allocate(self, like: Tensor) -> Tensor:
        dtype = getattr(torch, self.dtype)
        if self.is_column_major:
            return like.new_empty((*self.sizes, like.shape[0]), dtype=dtype).T
        return like.new_empty((like.shape[0], *self.sizes), dtype=dtype)

    def in_layout(self, tensor: Tensor) -> Tensor:
        return tensor.T.contiguous().T if self.is_column_major else tensor.contiguous().view(len(tensor), *self.sizes)


class Signature(NamedTuple):
    """Holds all of a call but its tensors. It is text in the graph, and so is part of what the compile cache keeps."""

    operator: str
    scalars: list[float | str | None]
    """An entry for each argument, where None stands for the next tensor, and a string for a dtype."""
    outputs: list[Output]
    variants: Mapping[str, Any]
    block_size: int = 0
    """Set if the call writes to a cache. Its last tensor is then a layer's handle, and it has a last, empty output,
    for which attention waits."""

    def __str__(self) -> str:
        return json.dumps(self)

    def bind(self, tensors: list[Tensor]) -> list[Any]:
        left = iter(tensors)
        args = [
            next(left) if each is None else getattr(torch, each) if isinstance(each, str) else each
            for each in self.scalars
        ]
        return [*args, *left]  # A handle has become several tensors.


@cache
def _parse(text: str) -> Signature:
    operator, scalars, outputs, *rest = json.loads(text)
    return Signature(operator, scalars, [Output(*each) for each in outputs], *rest)


def install(site: Site) -> None:
    """Replace the site's method. The replacement finds the site's name and variants on the object that it is given."""
    site.owner.headroom_site, site.owner.headroom_variants = site.name, dict(site.variants)
    site.owner.headroom_mark = json.dumps(site.variants)  # An op takes no dictionary.
    setattr(site.owner, site.method, MethodType(site.replacement, site.owner))


def _call(text: str, tensors: list[Tensor]) -> list[Tensor]:
    signature = _parse(text)
    results = zip(signature.outputs, _run(signature, tensors), strict=True)
    return [*(output.in_layout(each) for output, each in results), *_written(signature, tensors)]


def _written(signature: Signature, tensors: list[Tensor]) -> list[Tensor]:
    return [tensors[0].new_empty(0)] if signature.block_size else []


def _overwrite(text: str, written: list[Tensor], tensors: list[Tensor]) -> None:
    """Run a kernel that works in place. Inductor copies an argument first only if something else still reads it."""
    signature = _parse(text)
    results = _run(signature, [*written, *tensors], KERNELS[signature.operator].in_place)
    moved = [
        (destination, each)
        for destination, each in zip(written, results, strict=True)
        if not destination.is_set_to(each)
    ]
    # A kernel may leave each result in the other's argument.
    for destination, each in [(destination, each.clone() if len(moved) > 1 else each) for destination, each in moved]:
        destination.copy_(each)


def _run(signature: Signature, tensors: list[Tensor], overwrite: Sequence[str] = ()) -> Sequence[Tensor]:
    plain = [each if type(each) is Tensor else each.data for each in tensors]  # Weights are of vLLM's own classes.

    def kernel(given: list[Tensor]) -> Any:
        args = signature.bind(given)
        return SEATS.try_call(signature.operator, *args, overwrite=overwrite, variants=signature.variants)

    result = cache_write.call(kernel, plain, signature.block_size) if signature.block_size else kernel(plain)
    if result is None:
        raise RuntimeError(f"The compiled graph calls {signature.operator}, and no kernel takes it: {SEATS.reasons}")
    return [result] if isinstance(result, Tensor) else result


def _begin(operator: str, tensors: list[Tensor], eps: float, variants: str) -> Tensor:
    return tensors[0].new_empty(0)


def _end(begun: Tensor, outputs: list[Tensor]) -> list[Tensor]:
    """Return vLLM's own results. This runs only in a graph that some other compiler took, which still has the marks."""
    return [each.clone() for each in outputs]


def _fake_call(text: str, tensors: list[Tensor]) -> list[Tensor]:
    signature = _parse(text)
    return [*(output.allocate(tensors[0]) for output in signature.outputs), *_written(signature, tensors)]


for _name, _real, _fake in (
    ("begin", _begin, _begin),
    ("end", _end, _end),
    ("call", _call, _fake_call),
    ("overwrite", _overwrite, lambda *arguments: None),
):
    _library.impl(_name, _real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{_NAMESPACE}::{_name}", _fake, lib=_library)

_ops = torch.ops.headroom
begin, end, call, overwrite = _ops.begin.default, _ops.end.default, _ops.call.default, _ops.overwrite.default
