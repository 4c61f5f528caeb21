"""Lets a Triton wrapper that was written for a GPU run on a machine that has none."""

import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
import triton
from torch import Tensor
from torch.overrides import TorchFunctionMode
from triton.backends.compiler import GPUTarget
from triton.language.extra import cuda
from triton.runtime import interpreter
from triton.runtime.autotuner import Autotuner

from runner.child import source
from runner.child.tracer import Tracer

_GPU = torch.device("cuda", 0)
_PREFETCH = re.compile(r"\s*(cp\.async\.bulk\.)?prefetch\.[^;]+;\s*")


class _CompileOnlyDriver:
    """Implements just enough of a Triton driver to compile kernels."""

    def __init__(self, architecture: str) -> None:
        self._target = GPUTarget("cuda", int(architecture.removeprefix("sm_")), 32)

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return _GPU

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the CUDA driver's {name} needs a GPU")


def prepare_triton(architecture: str) -> None:
    """Make Triton compile for this architecture with no GPU, and correct and speed up its interpreter."""
    triton.runtime.driver.set_active(_CompileOnlyDriver(architecture))
    run = Autotuner.run

    def run_first_config(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.configs = tuner.configs[:1]
        return run(tuner, *args, **kwargs)

    Autotuner.run = run_first_config
    # Its checks for overflow are computed at every integer operation, and acted on only when debugging.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)
    _patch_language_once()
    _round_to_fp8_as_hardware_does()
    _ignore_dependent_launch_calls()
    _ignore_prefetches()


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
    if triton.knobs.runtime.interpret:
        for module in (cuda, sys.modules[cuda.__name__]):  # Triton imports this package twice.
            vars(module).update(gdc_wait=lambda: None, gdc_launch_dependents=lambda: None)


def _ignore_prefetches() -> None:
    """Skip inline assembly that is a single prefetch, which changes no value. Any other still raises."""
    builder = interpreter.interpreter_builder
    refuse = builder.create_inline_asm

    def create(assembly: str, *rest: Any) -> Any:
        return SimpleNamespace(get_result=lambda _: None) if _PREFETCH.fullmatch(assembly) else refuse(assembly, *rest)

    builder.create_inline_asm = create


class FakeGpuMode(TorchFunctionMode):
    """Makes tensors appear to be on a GPU, so that the author's `assert x.is_cuda` and `device="cuda"` both work."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer
        torch.cuda.device = lambda device: nullcontext()  # type: ignore[assignment,misc,return-value]
        for name, answer in (("is_available", True), ("current_device", 0), ("synchronize", None)):
            setattr(torch.cuda, name, _fake_for_author(answer, getattr(torch.cuda, name)))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._tracer.is_recording and not _is_asked_by_torch_distributed():
            attribute = getattr(func, "__self__", None)
            if attribute is Tensor.is_cuda:
                return True
            if attribute is Tensor.device:
                return _GPU
            if func is Tensor.cuda:
                return args[0]
        if func is torch.device:
            return func(*args, **kwargs or {})
        return func(*map(_on_cpu, args), **{key: _on_cpu(value) for key, value in (kwargs or {}).items()})


def _fake_for_author(answer: object, original: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it returns `answer` to the author's code, and behaves as before for all other code."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return answer if source.is_authored(sys._getframe(1).f_code.co_filename) else original(*args, **kwargs)

    return function


def _is_asked_by_torch_distributed() -> bool:
    """Return whether the caller is torch.distributed, which needs the real device to pick its backend."""
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("torch.distributed")


def _on_cpu(value: object) -> object:
    return "cpu" if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value
