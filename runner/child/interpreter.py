"""Corrects, completes and speeds up Triton's interpreter."""

import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy
import torch
import triton.language as tl
from triton.language.extra import cuda, libdevice
from triton.runtime import interpreter

from runner.child.interpreted_build import return_builds

_PREFETCH = re.compile(r"\s*(cp\.async\.bulk\.)?prefetch\.[^;]+;\s*")
_LIBDEVICE: dict[str, Callable[..., torch.Tensor]] = {
    name: getattr(torch, name)
    for name in (
        "rsqrt", "sqrt", "exp", "exp2", "expm1", "log", "log2", "log1p", "pow", "sin", "cos", "tanh", "erf", "floor",
        "ceil", "trunc",
    )
} | {
    "rint": torch.round, "nearbyint": torch.round, "div_rn": torch.div, "fast_dividef": torch.div,
    "fast_expf": torch.exp, "fast_logf": torch.log, "fast_log2f": torch.log2,
}  # fmt: skip


def prepare() -> None:
    # Its checks for overflow are computed at every integer operation, and acted on only when debugging.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)
    # It multiplies in full precision whatever is asked for, and need not refuse what the compiler takes.
    precisions = (*builder.options.allowed_dot_input_precisions, "bf16x3", "bf16x6")
    builder.options = replace(builder.options, allowed_dot_input_precisions=precisions)
    _read_loop_bounds_with_any_numpy()
    _keep_scalar_masks_boolean()
    _pass_floats_as_float32()
    _patch_language_once()
    _round_to_fp8_as_hardware_does()
    _ignore_dependent_launch_calls()
    _ignore_prefetches()
    _supply_libdevice()
    return_builds()


def _read_loop_bounds_with_any_numpy() -> None:
    """Read a scalar with `item`. Triton 3.6 calls `int` on an array of one element, which NumPy refuses from 2.4 on."""
    patch = interpreter._patch_lang_tensor

    def patched(tensor: Any, scope: Any) -> None:
        patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = patched


def _keep_scalar_masks_boolean() -> None:
    """Broadcast a comparison of scalars as booleans. The interpreter gives it the dtype of its operands."""
    builder = interpreter.interpreter_builder
    splat = builder.create_splat

    def create(shape: Any, scalar: Any) -> Any:
        is_boolean = scalar.data.dtype == numpy.bool_
        return splat(shape, interpreter.TensorHandle(scalar.data, tl.int1) if is_boolean else scalar)

    builder.create_splat = create


def _pass_floats_as_float32() -> None:
    """Make a float argument a scalar tensor, as the compiler does. The interpreter leaves it Python's, with no `to`."""
    convert = interpreter._implicit_cvt

    def converted(argument: Any) -> Any:
        if not isinstance(argument, float):
            return convert(argument)
        return tl.tensor(interpreter.TensorHandle(numpy.array([argument], numpy.float32), tl.float32), tl.float32)

    interpreter._implicit_cvt = converted


def _patch_language_once() -> None:
    """Stop the interpreter from patching all of `triton.language` at every `tl.sum`, which is most of its time."""
    patched: set[int] = set()
    launch = interpreter.GridExecutor.__call__

    def launch_afresh(*args: Any, **kwargs: Any) -> Any:
        patched.clear()
        return launch(*args, **kwargs)

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        if id(function.fn.__globals__) not in patched:
            interpreter._patch_lang(function.fn)
            patched.add(id(function.fn.__globals__))
        return function.rewrite()(*args, **kwargs)

    interpreter.GridExecutor.__call__ = launch_afresh
    interpreter.InterpretedFunction.__call__ = call


def _round_to_fp8_as_hardware_does() -> None:
    """Cast to FP8 with torch. The interpreter drops the carry when it rounds, so 31 becomes 16."""
    convert = interpreter._convert_float
    formats = {"fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}

    def converted(values: Any, source: Any, result: Any, rounding: Any) -> Any:
        if result.name not in formats or source.name not in ("fp16", "fp32") or "RTZ" in str(rounding):
            return convert(values, source, result, rounding)
        largest = torch.finfo(formats[result.name]).max
        return torch.tensor(values).float().clamp(-largest, largest).to(formats[result.name]).view(torch.uint8).numpy()

    interpreter._convert_float = converted


def _ignore_dependent_launch_calls() -> None:
    """Make the `gdc_*` calls no-ops. The interpreter runs no assembly, and ends each kernel before the next."""
    for module in (cuda, sys.modules[cuda.__name__]):  # Triton imports this package twice.
        vars(module).update(gdc_wait=lambda: None, gdc_launch_dependents=lambda: None)


def _ignore_prefetches() -> None:
    """Skip inline assembly that is a single prefetch, which changes no value. Any other still raises."""
    builder = interpreter.interpreter_builder
    refuse = builder.create_inline_asm

    def create(assembly: str, *rest: Any) -> Any:
        return SimpleNamespace(get_result=lambda _: None) if _PREFETCH.fullmatch(assembly) else refuse(assembly, *rest)

    builder.create_inline_asm = create


def _supply_libdevice() -> None:
    """Compute libdevice's common functions with torch. The interpreter has none of them."""

    def apply(name: str, *args: Any) -> Any:
        if name not in _LIBDEVICE:
            raise NotImplementedError(f"it has no libdevice.{name}")
        operands = [interpreter.interpreter_semantic.to_tensor(arg) for arg in args]
        widest = max(operands, key=lambda each: (len(each.shape), each.dtype.is_floating()))
        values = _LIBDEVICE[name](*(torch.tensor(each.handle.data) for each in operands)).numpy()
        kind = tl.block_type(widest.dtype, list(values.shape)) if widest.shape else widest.dtype
        return tl.tensor(interpreter.TensorHandle(numpy.asarray(values, widest.handle.data.dtype), widest.dtype), kind)

    functions = {name: partial(apply, name) for name, _ in inspect.getmembers(libdevice, inspect.isfunction)}
    for module in (libdevice, cuda.libdevice, sys.modules[cuda.libdevice.__name__]):
        vars(module).update(functions)
