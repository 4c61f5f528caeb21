"""Gives Triton's interpreter the builds that it lacks, for a wrapper that launches a kernel through its build."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy
import triton
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction, TensorHandle
from triton.runtime.jit import mangle_type


@dataclass(frozen=True, eq=False)
class InterpretedBuild:
    """Like a compiled kernel, it keeps the constants and the pointer types that it was built with."""

    kernel: Any
    types: Mapping[str, object]
    constants: Mapping[str, object]
    function = packed_metadata = None

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        return partial(self._launch, tuple(grid))

    def run(self, *args: Any) -> None:
        """Launch it. Between the grid and the kernel's arguments come a stream, three handles and two hooks."""
        self._launch(args[:3], *args[9:])

    def launch_metadata(self, *args: object) -> None:
        pass

    def _init_handles(self) -> None:
        pass

    def _launch(self, grid: tuple[int, ...], *args: Any, stream: object = None) -> None:
        named = {name: self._typed(name, arg) for name, arg in zip(self.kernel.arg_names, args, strict=True)}
        self.kernel.run(grid=grid, warmup=False, **named | dict(self.constants))

    def _typed(self, name: str, arg: Any) -> Any:
        """Read an address, or a tensor of another dtype, as the pointer that the build takes."""
        kind = str(self.types.get(name))
        if not kind.startswith("*") or (hasattr(arg, "data_ptr") and mangle_type(arg) == kind):
            return arg
        address, pointer = arg.data_ptr() if hasattr(arg, "data_ptr") else arg or 0, tl.str_to_ty(kind, None)
        return tl.tensor(TensorHandle(numpy.array([address], numpy.uint64), pointer), pointer)


def return_builds() -> None:
    """Make a launch, `warmup` and `triton.compile` return a build, as they do on a GPU."""
    run = InterpretedFunction.run

    def run_and_build(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> InterpretedBuild:
        run(kernel, *args, grid=grid, warmup=warmup, **kwargs)
        parameters = inspect.signature(kernel.fn).parameters
        given = dict(zip(parameters, args, strict=False)) | kwargs
        values = {name: given.get(name, each.default) for name, each in parameters.items()}
        types = {name: mangle_type(value) for name, value in values.items() if hasattr(value, "data_ptr")}
        constants = {name: value for name, value in values.items() if "constexpr" in str(parameters[name].annotation)}
        return InterpretedBuild(kernel, types, constants)

    def build_from(source: Any, *args: object, **kwargs: object) -> InterpretedBuild:
        constants = {source.fn.arg_names[path[0]]: value for path, value in source.constants.items()}
        return InterpretedBuild(source.fn, source.signature, constants)

    InterpretedFunction.run = run_and_build
    triton.compile = triton.compiler.compile = build_from
