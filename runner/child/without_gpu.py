"""Answers a Triton wrapper's questions as the target's GPU would, on a machine that has none.

The answers go to the submission and the libraries that it calls. Torch itself and Headroom still see the real machine.
"""

import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import torch
import triton
from torch import Tensor
from torch.overrides import TorchFunctionMode
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas
from triton.runtime.autotuner import Autotuner

from kernels.gpus import Gpu, gpus
from runner.child import source

_DEVICE = torch.device("cuda", 0)
_NOT_DECEIVED = ("torch", "triton", "runner")
_TENSOR_ANSWERS = {Tensor.is_cuda: True, Tensor.is_cpu: False, Tensor.device: _DEVICE, Tensor.get_device: 0}
_TENSOR_NO_OPS = (Tensor.cuda, Tensor.pin_memory, Tensor.record_stream)


def pretend(kind: str, architecture: str) -> TorchFunctionMode:
    """Make Triton compile for this GPU and torch describe it. Return the mode in which tensors claim to be on it."""
    architecture = architecture.removesuffix("a")
    # A GPU with no data sheet here borrows the sizes of the nearest that has one.
    gpu = max(gpus().values(), key=lambda each: (each.kind == kind, each.architecture == architecture))
    capability = int(architecture.removeprefix("sm_"))
    triton.runtime.driver.set_active(_driver(gpu, capability))
    Autotuner._bench = _always([0.0])  # Nothing can be timed, so the first config that is not pruned wins.
    answers = _torch_cuda(gpu, capability)
    _answer_as(torch.cuda, answers)
    _answer_as(torch.cuda.nvtx, {"range_push": _always(0), "range_pop": _always(0), "range": _always(nullcontext())})
    accelerator = {"current_accelerator": _always(torch.device("cuda")), "current_device_index": _always(0)}
    _answer_as(torch.accelerator, answers | accelerator | {"device_index": answers["device"]})
    _answer_as(torch.version, {"cuda": torch.version.cuda or get_ptxas(capability).version})
    torch._C._cuda_getCurrentRawStream = _always(0)
    return _FakeGpuMode()


def _always(answer: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


class _Launcher:
    """Stands in for the launcher of a Triton build, and runs nothing."""

    def __init__(self, *build: object) -> None:
        self.launch = _always(None)

    def __call__(self, *args: object) -> None:
        self.launch(*args)


class _Driver(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the CUDA driver's {name} needs a GPU")


def _driver(gpu: Gpu, capability: int) -> _Driver:
    """Return enough of a Triton driver to compile kernels and load them."""
    properties = {
        "max_shared_mem": gpu.shared_kib_per_block * 1024,
        "max_num_regs": gpu.registers_per_sm,
        "multiprocessor_count": gpu.sms,
        "warpSize": gpu.warp_size,
    }
    return _Driver(
        get_current_target=_always(GPUTarget("cuda", capability, gpu.warp_size)),
        get_device_capability=_always(divmod(capability, 10)),
        get_current_device=_always(0),
        get_current_stream=_always(0),
        get_active_torch_device=_always(_DEVICE),
        get_device_interface=_always(torch.cuda),
        launcher_cls=_Launcher,
        utils=_Driver(
            get_device_properties=_always(properties),
            # The module, the function, its registers, its spills, and the most threads that it can have.
            load_binary=_always((0, 0, 32, 0, 1024)),
            unload_module=_always(None),
        ),
    )


class _InOrder(nullcontext[None]):
    """Stands in for a stream or an event. Everything here runs in order, so there is nothing to wait for."""

    cuda_stream, device, device_index = 0, _DEVICE, 0
    synchronize = wait = wait_stream = wait_event = record = _always(None)
    query = _always(True)

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def record_event(self, event: object = None) -> "_InOrder":
        return self


def _torch_cuda(gpu: Gpu, capability: int) -> dict[str, Any]:
    properties = _Driver(
        name=gpu.measured.device if gpu.measured else gpu.name,
        major=capability // 10,
        minor=capability % 10,
        total_memory=int(gpu.memory_gb * 2**30),
        multi_processor_count=gpu.sms,
        L2_cache_size=int(gpu.l2_mib * 2**20),
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=gpu.shared_kib_per_block * 1024,
        shared_memory_per_multiprocessor=gpu.shared_kib_per_sm * 1024,
        regs_per_multiprocessor=gpu.registers_per_sm,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=gpu.max_threads_per_sm,
        warp_size=gpu.warp_size,
    )
    results = {
        "get_device_properties": properties,
        "get_device_name": properties.name,
        "get_device_capability": (properties.major, properties.minor),
        "mem_get_info": (properties.total_memory,) * 2,
        "device_count": 1,
        "current_device": 0,
        "is_current_stream_capturing": False,
        **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported"), True),
        **dict.fromkeys(("init", "set_device", "set_stream", "synchronize", "empty_cache"), None),
        **dict.fromkeys(("current_stream", "default_stream"), _InOrder()),
    }
    contexts = dict.fromkeys(("Stream", "Event", "stream", "device", "device_of"), _InOrder)
    return {name: _always(result) for name, result in results.items()} | contexts


def _answer_as(module: ModuleType, answers: Mapping[str, object]) -> None:
    """Give the submission other values for some of a module's names. The module's own stay as they are."""

    class Answering(type(module)):  # type: ignore[misc]
        def __getattribute__(self, name: str) -> Any:
            if name in answers and _is_submission(sys._getframe(1)):
                return answers[name]
            return super().__getattribute__(name)

    module.__class__ = Answering


class _FakeGpuMode(TorchFunctionMode):
    """Makes tensors appear to be on a GPU, so that the author's `assert x.is_cuda` and `device="cuda"` both work."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        asked = func.__self__ if getattr(func, "__name__", "") == "__get__" else func
        if asked in _TENSOR_ANSWERS and _is_submission(sys._getframe(1)):
            return _TENSOR_ANSWERS[asked]
        if func in _TENSOR_NO_OPS:
            return args[0]
        if func is torch.device:
            return func(*args, **kwargs or {})
        options = {key: _on_cpu(value) for key, value in (kwargs or {}).items() if key != "pin_memory"}
        if isinstance(options.get("device"), int):
            options["device"] = "cpu"
        return func(*map(_on_cpu, args), **options)


def _is_submission(frame: FrameType) -> bool:
    """Return whether a frame is the author's, or that of a library which the author's code has called."""
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_DECEIVED and any(
        source.is_authored(caller.f_code.co_filename) for caller, _ in traceback.walk_stack(frame)
    )


def _on_cpu(value: object) -> object:
    return "cpu" if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value
