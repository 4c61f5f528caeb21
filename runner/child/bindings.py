"""Reports each call into the author's C++ as a launch, on a CPU, where no profiler sees kernels.

The tracer stays on during such a call, so what the C++ asks of ATen is judged as if Python had asked for it.
"""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from importlib import import_module
from importlib.machinery import ExtensionFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil
import torch
from torch._ops import OpOverload, OpOverloadPacket

from runner.child import source
from runner.child.tracer import Tracer, is_from_authors_cpp
from runner.system.patching import replaced

_BELOW_DISPATCHER = re.compile(rb"(?<=\0)_ZN2at(?:3cpu|6native|\d+composite\w+?autograd)\d\w*Tensor\w*(?=\0)")
"""Matches the symbols of ATen's own implementations, which no dispatch mode sees."""
_VARIANT = re.compile(r"^structured_|(_cpu|_outf?|_symint)+$")
_tracers: list[Tracer] = []
_loads = [0]
"""Counts the binaries that the submission has loaded."""


def track() -> None:
    """Wrap the functions of each module and library that the submission builds and loads from now on."""
    run_module, load_library = ExtensionFileLoader.exec_module, ctypes.CDLL.__init__

    def exec_module(loader: ExtensionFileLoader, module: ModuleType) -> None:
        run_module(loader, module)
        if source.is_built_here(loader.path):
            _loads[0] += 1
            _wrap_members(module)

    def init(library: ctypes.CDLL, name: Any, *args: Any, **kwargs: Any) -> None:
        load_library(library, name and str(name), *args, **kwargs)
        if Path(str(name)).exists() and source.is_built_here(str(Path(name).resolve())):
            _loads[0] += 1
            library._FuncPtr.__call__ = _call_c  # type: ignore[method-assign,assignment]

    ExtensionFileLoader.exec_module = exec_module  # type: ignore[method-assign,assignment]
    ctypes.CDLL.__init__ = init  # type: ignore[method-assign,assignment]
    if find_spec("tvm_ffi") and any("tvm_ffi" in text for text in source.files().values()):
        _track_tvm_ffi()


@contextmanager
def traced(tracer: Tracer) -> Iterator[None]:
    def call_operator(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_packet = isinstance(operator, OpOverloadPacket)
        result = (call_packet if is_packet else call_overload)(operator, *args, **kwargs)
        overloads = [getattr(operator, each) for each in operator.overloads()] if is_packet else [operator]
        if not overloads[0].name().startswith("aten::") and any(is_from_authors_cpp(each.name()) for each in overloads):
            _report(overloads[0].overloadpacket.__name__)
        return result

    call_packet, call_overload = OpOverloadPacket.__call__, OpOverload.__call__
    with ExitStack() as stack:
        for kind in (OpOverloadPacket, OpOverload):
            stack.enter_context(replaced(kind, "__call__", call_operator))
        _tracers.append(tracer)
        stack.callback(_tracers.clear)
        yield


def _report(name: str) -> None:
    for tracer in _tracers:
        with tracer.launch(name, is_authored=True):
            pass
        for function in _undispatched(_loads[0]):
            tracer.record_library_call(f"{function}, which the C++ calls past torch's dispatcher")


@cache
def _undispatched(loads: int) -> list[str]:
    """Name the implementations in ATen that the author's binaries link to. Each further load renews the answer."""
    paths = {Path(each.path) for each in psutil.Process().memory_maps() if source.is_built_here(each.path)}
    binaries = [path.read_bytes() for path in paths if path.suffix == ".so" and path.is_file()]
    symbols = {symbol.decode() for binary in binaries for symbol in _BELOW_DISPATCHER.findall(binary)}
    names = {re.split(r"[<(]", torch._C._demangle(symbol))[0] for symbol in symbols}
    return sorted(name for name in names if hasattr(torch.ops.aten, _VARIANT.sub("", name.rpartition("::")[2])))


def _reporting(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        _report(name)
        return result

    return call


def _wrap_members(owner: Any) -> None:
    """Wrap the functions of a pybind module, and those of its classes and submodules."""
    for name, member in list(vars(owner).items()):
        if isinstance(member, ModuleType):
            if member.__name__.startswith(f"{owner.__name__}."):
                _wrap_members(member)
        elif type(member).__name__ == "pybind11_type" and member.__module__ == owner.__name__:
            _wrap_members(member)
        elif type(member).__name__ in ("builtin_function_or_method", "instancemethod") and (
            name == "__call__" or not name.startswith(("__", "_pybind11"))
        ):
            setattr(owner, name, _reporting(member, name))


def _call_c(function: Any, *args: Any) -> Any:
    result = ctypes._CFuncPtr.__call__(function, *args)  # type: ignore[attr-defined]
    _report(getattr(function, "__name__", "a C function"))
    return result


def _track_tvm_ffi() -> None:
    tvm_ffi, own = import_module("tvm_ffi"), []
    load, get_function = tvm_ffi.load_module, tvm_ffi.Module.get_function

    def load_module(path: Any, *args: Any, **kwargs: Any) -> Any:
        module = load(path, *args, **kwargs)
        if source.is_built_here(str(Path(path).resolve())):
            _loads[0] += 1
            own.append(module)
        return module

    def get_reporting(module: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        function = get_function(module, name, *args, **kwargs)
        return _reporting(function, name) if any(module is each for each in own) else function

    vars(tvm_ffi)["load_module"] = tvm_ffi.module.load_module = load_module
    tvm_ffi.Module.get_function = get_reporting
