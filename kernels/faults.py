"""Builds the controls that apply to most operators, each by corrupting a correct kernel."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.contract import Contract, Control, Kernel
from kernels.domain import RECORDED
from kernels.spec import Spec

Condition = Callable[[Case], bool]

TILE = 64
_BAND = 256


def at_least(dim: str, size: int) -> Condition:
    return lambda case: case.dims[dim] >= size


def has_tail(dim: str) -> Condition:
    return lambda case: case.dims[dim] % TILE != 0


def with_values(name: str, **least: int) -> Condition:
    return lambda case: case.values == name and all(case.dims[dim] >= size for dim, size in least.items())


def has_strides(case: Case) -> bool:
    return case.layout != "contiguous"


def in_float32(case: Case) -> bool:
    return case.dtype == "float32"


def corrupted(right: Kernel, corrupt: Callable[[Tensor], Tensor], index: int = 0) -> Kernel:
    """Wrap a kernel so that one of its outputs is changed."""

    def kernel(*args: Any) -> Any:
        result = right(*args)
        if not isinstance(result, tuple):
            return corrupt(result)
        return (*result[:index], corrupt(result[index]), *result[index + 1 :])

    return kernel


def common_controls(spec: Spec, right: Kernel, *, last_dim: str | None) -> Iterator[Control]:
    """Yield the controls that every operator gets.

    Give `last_dim`, the first output's last dimension, only if that output is a float tensor with one right value.
    """
    names = list(spec.tensors)
    victim = next(name for name in reversed(names) if name not in spec.outputs)

    def strides_assumed(*args: Any) -> Any:
        return right(*(_read_as_dense(arg) if isinstance(arg, Tensor) else arg for arg in args))

    def input_overwritten(*args: Any) -> Any:
        result = right(*args)
        overwritten = args[spec.arguments.index(victim)]
        overwritten.copy_(-overwritten.float())
        return result

    yield Control("strides assumed", "boundaries", strides_assumed, has_strides)
    yield Control("input overwritten", "numerics", input_overwritten)
    if spec.is_in_place:
        return
    yield Control("wrong dtype", "parity", corrupted(right, Tensor.double))
    yield Control("wrong shape that broadcasts", "parity", corrupted(right, lambda output: output[None]))
    if last_dim:
        yield Control("scale off by 5%", "parity", corrupted(right, lambda output: output * 1.05))
        yield Control("tail dropped", "boundaries", corrupted(right, _without_tail), has_tail(last_dim))
    if last_dim and all(spec.axes[dim].largest > 8 * _BAND for dim in ("tokens", last_dim)):
        yield Control(
            "the last band of tiles dropped",
            "boundaries",
            corrupted(right, _without_corner),
            lambda case: min(case.dims["tokens"], case.dims[last_dim]) > _BAND,
        )
        yield Control(
            "tail dropped on the path for whole vectors",
            "boundaries",
            corrupted(right, lambda y: _without_tail(y) if _is_whole_vectors(y.shape[-1]) else y),
            lambda case: _is_whole_vectors(case.dims[last_dim]) and has_tail(last_dim)(case),
        )


def domain_controls(contract: Contract) -> Iterator[Control]:
    """Yield a control for each kind of case that the search draws from every domain."""
    arguments, domain = contract.spec.arguments, contract.domain

    def given(change: Callable[[Any], Any], *names: str) -> Kernel:
        def changed(name: str, arg: Any) -> Any:
            if name not in names:
                return arg
            return arg.copy_(change(arg)) if name in contract.spec.written else change(arg)

        return lambda *args: contract.plain(*(changed(*pair) for pair in zip(arguments, args, strict=True)))

    def reaches(exponent: int) -> Condition:
        return lambda case: any(end / exponent >= 1 for ends in case.exponents.values() for end in ends)

    def saturated(x: Tensor) -> Tensor:
        largest = torch.finfo(torch.float16).max
        return x.clamp(-largest, largest).where(x.isfinite(), x)

    def clipped(x: Tensor) -> Tensor:
        half = x.nan_to_num(0, 0, 0).abs().max() / 2
        return x.clamp(-half, half)

    if not arguments:  # An author's own operator may be right in spite of any of these faults.
        return
    yield Control("inputs held to float16's range", "numerics", given(saturated, *domain.inputs), reaches(48))
    if contract.reference:
        flushed = given(lambda x: x * (x.abs() > 2**-30), *domain.inputs)
        yield Control("tiny inputs flushed to zero", "numerics", flushed, reaches(-48))
    yield Control("outliers clipped", "numerics", given(clipped, *domain.inputs), with_values(RECORDED))
    for name, (least, *_) in domain.scalars.items():
        if isinstance(least, float):
            raised = given(partial(max, 100 * least), name)
            yield Control(f"a floor under {name}", "numerics", raised, partial(_has_scalar, name, least))


def _has_scalar(name: str, value: float, case: Case) -> bool:
    """Return whether the scalar has the value. No float16 is small enough to show a float32's least."""
    return case.scalars.get(name) == value and case.dtype != "float16"


def _read_as_dense(tensor: Tensor) -> Tensor:
    return tensor.as_strided((tensor.numel(),), (1,)).view(tensor.shape)


def _is_whole_vectors(width: int) -> bool:
    return width > _BAND and width % 16 == 0


def _without_corner(output: Tensor) -> Tensor:
    if output.dim() > 1:
        output[_BAND:, ..., _BAND:] = 0
    return output


def _without_tail(output: Tensor) -> Tensor:
    output[..., output.shape[-1] // TILE * TILE :] = 0
    return output
