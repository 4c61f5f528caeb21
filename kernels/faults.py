"""Builds the controls that apply to most operators, each by corrupting a correct kernel."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from kernels.cases import Case
from kernels.contract import Control, Kernel
from kernels.spec import Spec

Condition = Callable[[Case], bool]

_TILE = 64


def at_least(dim: str, size: int) -> Condition:
    return lambda case: case.dims[dim] >= size


def has_tail(dim: str) -> Condition:
    return lambda case: case.dims[dim] % _TILE != 0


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

    yield Control("strides assumed", "boundaries", strides_assumed)
    yield Control("input overwritten", "numerics", input_overwritten)
    if spec.is_in_place:
        return
    yield Control("wrong dtype", "parity", corrupted(right, Tensor.double))
    yield Control("wrong shape that broadcasts", "parity", corrupted(right, lambda output: output[None]))
    if last_dim:
        yield Control("scale off by 5%", "parity", corrupted(right, lambda output: output * 1.05))
        yield Control("tail dropped", "boundaries", corrupted(right, _without_tail), has_tail(last_dim))


def _read_as_dense(tensor: Tensor) -> Tensor:
    return tensor.as_strided((tensor.numel(),), (1,)).view(tensor.shape)


def _without_tail(output: Tensor) -> Tensor:
    output[..., output.shape[-1] // _TILE * _TILE :] = 0
    return output
