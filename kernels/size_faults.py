"""Builds the controls of the search over sizes: counts that are capped, and offsets that wrap."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from kernels import products
from kernels.cases import Case
from kernels.contract import Contract, Control, Kernel
from kernels.faults import corrupted
from kernels.products import Product
from kernels.size_budget import CONTROLS

[_WRAP] = CONTROLS.wraps
_MOST_KEYS, _MOST_COUNT = 2**14, 64
_ROWS_PAST = 8


def controls(contract: Contract) -> Iterator[Control]:
    spec, right = contract.spec, contract.plain

    def changing(name: str, change: Kernel) -> Kernel:
        at = spec.arguments.index(name)
        return lambda *args: right(*args[:at], change(args[at]), *args[at + 1 :])

    def written_short(name: str, *args: Any) -> None:
        right(*args)
        _cut_short(args[spec.arguments.index(name)])

    for name, product in products.tensors_of(spec).items():
        if name not in spec.arguments:
            kernel = corrupted(right, _cut_short, spec.outputs.index(name.removeprefix("the output ")))
        else:
            kernel = partial(written_short, name) if name in spec.outputs else changing(name, _wrapped)
        yield Control(f"offsets into {name} wrap", "boundaries", kernel, partial(_passes_the_wrap, product))
    for count in spec.at_most:
        yield Control(
            f"{count} capped",
            "boundaries",
            lambda *args: tree_map(lambda y: y * (torch.arange(y.shape[1]) < _MOST_COUNT).to(y.device), right(*args)),
            partial(lambda count, case: case.scalars.get(count, 0) > _MOST_COUNT, count),
        )
    if "seq_lens" in spec.arguments:
        yield Control(
            "the tail of a long context dropped",
            "boundaries",
            changing("seq_lens", lambda lengths: lengths.clamp(max=_MOST_KEYS)),
            lambda case: case.values == spec.size_domain.values["context"] and case.dims["context"] > _MOST_KEYS,
        )


def _passes_the_wrap(product: Product, case: Case) -> bool:
    first = product.dims[0]
    return product.elements({**case.dims, first: case.dims.get(first, 0) - _ROWS_PAST}) > _WRAP


def _wrapped(tensor: Tensor) -> Tensor:
    flat = tensor.flatten().view(torch.uint8).view(tensor.numel(), -1)
    return flat[torch.arange(len(flat), device=flat.device) % _WRAP].view(tensor.dtype).view(tensor.shape)


def _cut_short(output: Tensor) -> Tensor:
    output = output.contiguous()
    output.view(-1)[_WRAP:].view(torch.uint8).zero_()
    return output
