"""Writes the lines that read a call's sizes and allocate its outputs. The contract is asked for their dtypes."""

import builtins
from dataclasses import dataclass

from kernels import cases, operators
from kernels.manifest import Manifest
from kernels.planner import Planner
from kernels.spec import Spec
from kernels.targets import Target

_CALLS_DTYPE = "float16"


@dataclass(frozen=True)
class Outputs:
    sizes: list[str]
    """The names of the dimensions that the lines unpack."""
    unpacking: list[str]
    allocations: dict[str, str]
    """The expression that allocates each returned tensor, by a name that is free."""


def returned_names(spec: Spec) -> list[str]:
    """Name the tensors that a call returns, so that none hides an argument, a size or a builtin."""
    taken = {*spec.arguments, *spec.dims, *vars(builtins)}
    names = (name.replace(" ", "_") for name in spec.outputs if name not in spec.arguments)
    return [f"{name}_out" if name in taken else name for name in names]


def outputs_of(manifest: Manifest, target: Target) -> Outputs:
    spec, sizes, unpacking = manifest.spec, list[str](), []
    for name, dims in spec.tensors.items():
        new = [dim if dim not in (*sizes, *spec.arguments) else "_" for dim in dims]
        sizes += [dim for dim in new if dim != "_"]
        shape = f"{name}.shape[:-1].numel(), {name}.shape[-1]" if spec.any_rank else f"{name}.shape"
        unpacking += [f"{', '.join(new)}{',' * (len(new) == 1)} = {shape}"] * (set(new) != {"_"})
    return Outputs(sizes, unpacking, dict(zip(returned_names(spec), _allocations(manifest, target), strict=True)))


def _allocations(manifest: Manifest, target: Target) -> list[str]:
    spec = manifest.spec
    first = spec.arguments[0]
    if spec.any_rank and len(spec.outputs) == 1 and spec.size_domain.outputs == (spec.tensors[first],):
        return [f"{first}.new_empty({first}.shape)"]
    if not spec.size_domain.outputs:  # A collective's rows depend on its group.
        return [f"torch.empty_like({first})  # Give it the rows that the signature names."]
    found, width = list[str](), ""
    shown = _shown_by_the_contract(manifest, target)
    for name, leading, (shape, dtype) in zip(spec.outputs, spec.size_domain.outputs, shown, strict=True):
        dims = list(leading)
        if len(shape) > len(dims):  # It is as wide as a count, or has one element for each group of the output before.
            dims.append(next(iter(spec.at_most), None) or f"{width} // {shown[len(found) - 1][0][-1] // shape[-1]}")
        width = dims[-1]
        own = f"torch.{dtype}" if dtype != _CALLS_DTYPE else "dtype" * ("dtype" in spec.arguments)
        allocation = f"{first}.new_empty({', '.join(dims)}{f', dtype={own}' * bool(own)})"
        found += [allocation] * (name not in spec.arguments)
    return found


def _shown_by_the_contract(manifest: Manifest, target: Target) -> list[tuple[tuple[int, ...], str]]:
    """Return the shape and the dtype of each output of a small call. This imports torch."""
    import torch

    from kernels.contract import outputs_of

    spec, contract = manifest.spec, operators.contract(manifest.operator, manifest.envelope.variants)
    case = cases.Case("", Planner(spec, manifest.envelope, target, cases.CPU, seed=0).nearest({}), _CALLS_DTYPE)
    tensors = contract.inputs(case, 0, "cpu")
    given = {"dtype": torch.float16} | {name: values[0] for name, values in spec.scalars.items()} | tensors
    outputs = outputs_of(spec, contract.plain(*map(given.get, spec.arguments)), tensors)
    return [(tuple(each.shape), str(each.dtype).removeprefix("torch.")) for each in outputs]
