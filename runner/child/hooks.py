"""Hooks the tracer into the ways to start work that bypass torch's dispatcher: Triton, ctypes, NumPy and threads."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy
from torch import Tensor

from kernels.languages import LANGUAGES
from runner.child import bindings, source
from runner.child.device_launches import DeviceLaunches
from runner.child.tracer import Tracer
from runner.system.patching import replaced

_libraries: list[ctypes.CDLL] = []
_on_library_load: list[Callable[[ctypes.CDLL], None]] = []
_on_direct_launch: list[Callable[..., None]] = []
_SCRATCH = (source.FOLDER.parent, Path("/tmp"))


def track_builds(language: str) -> None:
    """Prepare for `installed` to see launches through whatever the submission saves when it is imported."""
    if language == "triton":
        _track_triton_builds()
    elif language == "cpp":
        bindings.track()
    else:
        _track_libraries()


def _track_triton_builds() -> None:
    """Wrap the function that ends every way to launch a build: `build[grid]`, `build.run` and `build.run.launch`."""
    from triton.compiler import CompiledKernel

    load = CompiledKernel._init_handles

    def tracked(build: Any) -> None:
        if build.module is None:
            load(build)
            build.run.launch = partial(launch, build, build.run.launch)

    def launch(build: Any, original: Any, *args: Any) -> Any:
        return _on_direct_launch[0](build, original, args) if _on_direct_launch else original(*args)

    CompiledKernel._init_handles = tracked


def _track_libraries() -> None:
    """Remember each shared library that is loaded from where only the submission can have built it."""
    load = ctypes.CDLL.__init__

    def tracked(library: ctypes.CDLL, name: Any, *args: Any, **kwargs: Any) -> None:
        load(library, name and str(name), *args, **kwargs)
        path = Path(str(name)).resolve()
        if any(map(path.is_relative_to, _SCRATCH)) and not path.is_relative_to(sys.prefix) and path.exists():
            _libraries.append(library)
            if _on_library_load:
                _on_library_load[0](library)

    ctypes.CDLL.__init__ = tracked  # type: ignore[method-assign,assignment]


@contextmanager
def installed(tracer: Tracer, language: str, built: dict[str, Any]) -> Iterator[None]:
    """Install the hooks for a `with` block. They are slow, so time nothing in it. `built` collects Triton's builds."""
    with ExitStack() as stack:

        def replace(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
            stack.enter_context(replaced(owner, name, wrap(getattr(owner, name))))

        def trace_library(library: ctypes.CDLL) -> None:
            replace(library._FuncPtr, "__call__", lambda _: _traced_c_call(tracer))

        if language == "triton":
            _trace_triton(tracer, replace, built)
            stack.callback(_on_direct_launch.clear)
        elif language == "cpp":
            stack.enter_context(bindings.traced(tracer))
        elif not LANGUAGES[language].can_intercept:
            launches = DeviceLaunches(tracer, LANGUAGES[language])
            replace(tracer, "around_call", lambda _: launches.recorded)
            replace(tracer, "around_operation", lambda _: launches.ignored)
        else:
            for library in _libraries:
                trace_library(library)
            _on_library_load.append(trace_library)
            stack.callback(_on_library_load.clear)
        for name in ("tolist", "__array__"):
            replace(Tensor, name, partial(_traced_export, tracer, name))
        # Languages such as CuTe DSL take tensors through DLPack. CUPTI sees what they then do on the device.
        on_device = not LANGUAGES[language].can_intercept
        replace(Tensor, "__dlpack__", partial(_traced_export, tracer, "__dlpack__", allowed_on_device=on_device))
        replace(Tensor, "numpy", lambda original: _as_traced_array(tracer, original))
        replace(threading.Thread, "_bootstrap_inner", lambda original: _traced_thread(tracer, original))
        yield


def _traced_c_call(tracer: Tracer) -> Callable[..., Any]:
    def call(function: Any, *args: Any) -> Any:
        with tracer.launch(getattr(function, "__name__", "a C function"), is_authored=True) as runs:
            return ctypes._CFuncPtr.__call__(function, *args) if runs else 0  # type: ignore[attr-defined]

    return call


def _trace_triton(tracer: Tracer, replace: Callable[..., None], built: dict[str, Any]) -> None:
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.interpreter import InterpretedFunction
    from triton.runtime.jit import JITFunction

    def wrap_run(original: Any) -> Any:
        def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            if warmup:
                return original(kernel, *args, grid=grid, warmup=True, **kwargs)
            is_authored = source.is_authored(kernel.fn.__code__.co_filename)
            with tracer.launch(kernel.fn.__name__, is_authored=is_authored, arguments=(args, kwargs)) as runs:
                compiled = original(kernel, *args, grid=grid, warmup=not runs, **kwargs)
            if isinstance(kernel, JITFunction) and compiled is not None and is_authored:
                built[compiled.hash] = compiled
            return compiled

        return run

    def launch_directly(build: Any, original: Any, args: Any) -> None:
        """Trace a launch that passes the JIT by, which authors do to save its time on the host."""
        function = getattr(getattr(build.src, "fn", None), "fn", None)  # A build from IR has none.
        is_authored = function is not None and source.is_authored(function.__code__.co_filename)
        if is_authored and tracer.is_recording:
            built[build.hash] = build
        with tracer.launch(build.name, is_authored=is_authored, arguments=args) as runs:
            if runs:
                original(*args)

    _on_direct_launch.append(launch_directly)
    replace(JITFunction, "run", wrap_run)
    replace(InterpretedFunction, "run", wrap_run)
    replace(Autotuner, "_bench", lambda original: tracer.paused()(original))


def _traced_export(tracer: Tracer, name: str, original: Any, *, allowed_on_device: bool = False) -> Any:
    """Wrap a method that hands a tensor's values to other code, so that using it counts as a library call."""

    def export(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        stays_on_device = allowed_on_device and tensor.is_cuda and kwargs.get("dl_device") is None
        if not stays_on_device and (data := tracer.export(tensor)):
            tracer.record_library_call(f"Tensor.{name}, which hands {data} to other code")
        return original(tensor, *args, **kwargs)

    return export


def _as_traced_array(tracer: Tracer, original: Any) -> Any:
    """Wrap `Tensor.numpy`. Taking a pointer for ctypes from the array is allowed, but arithmetic is a library call."""

    class TracedArray(numpy.ndarray[Any, Any]):
        def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
            tracer.record_library_call(f"NumPy's {ufunc.__name__}")
            if "out" in kwargs:
                kwargs["out"] = tuple(map(plain, kwargs["out"]))
            return getattr(ufunc, method)(*map(plain, args), **kwargs)

    def plain(value: Any) -> Any:
        return value.view(numpy.ndarray) if isinstance(value, TracedArray) else value

    def as_array(tensor: Tensor, **kwargs: Any) -> Any:
        array = original(tensor, **kwargs)
        return array.view(TracedArray) if tracer.export(tensor) else array

    return as_array


def _traced_thread(tracer: Tracer, original: Any) -> Any:
    def bootstrap(thread: threading.Thread) -> None:
        with tracer.dispatch_mode():
            original(thread)

    return bootstrap
