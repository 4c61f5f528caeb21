"""Records calls and profiles steps in a vLLM worker. It seats nothing, and is out of the way while anything is timed.

This file is copied beside the wheel, and runs in vLLM's environment. `probe.json` there holds its settings.
"""

import json
import sys
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._C._autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, record_function

_STEPS = ("prefill", "decode")
_TRACED_CALLS = 3
"""Only this many calls of each shape are traced, because tracing is slow."""
_ALIGNMENT = 256

_settings = json.loads(Path(__file__).with_name("probe.json").read_text())
_plugin = import_module(f"{_settings['package']}.vllm.plugin") if _settings["package"] else None
"""A vLLM that is built with a patch has no wheel of ours."""
_calls: dict[str, dict[str, Any]] = {}


class Probe:
    """vLLM mixes this into its worker, and `/collective_rpc` calls these methods."""

    vllm_config: Any
    execute_model: Callable[..., Any]

    def headroom_describe(self) -> dict[str, Any]:
        import vllm

        compilation = self.vllm_config.compilation_config
        layers = compilation.static_forward_context.values()
        reasons = _plugin.SEATS.reasons if _plugin else {}
        return {
            "version": vllm.__version__,
            "compiles": bool(compilation.mode),
            "has_graphs": bool(compilation.cudagraph_mode.value),
            "splits_at_cache_write": "vllm::unified_kv_cache_update" in (compilation.splitting_ops or ()),
            "attention": sorted({each.attn_backend.get_name() for each in layers if hasattr(each, "attn_backend")}),
            "idle": _plugin.report() if _plugin else {},
            "unseated": _plugin.UNSEATED if _plugin else {},
            "unbuilt": {operator: text for (operator, cause), text in reasons.items() if cause == "build"},
            "calls": list(_calls.values()),
        }

    def headroom_record(self, on: bool) -> None:
        _record(on)

    def headroom_hold(self, seconds: float) -> None:
        """Keep the engine from stepping, so that requests that are sent meanwhile are scheduled together."""
        time.sleep(seconds)

    def headroom_start_profile(self) -> None:
        execute = self.execute_model

        def annotated(scheduled: Any, *args: Any, **kwargs: Any) -> Any:
            if not scheduled.total_num_scheduled_tokens:
                return execute(scheduled, *args, **kwargs)
            is_decode = scheduled.total_num_scheduled_tokens == len(scheduled.num_scheduled_tokens)
            with record_function(_STEPS[is_decode]):
                return execute(scheduled, *args, **kwargs)

        self._headroom_execute, self.execute_model = execute, annotated
        devices = [ProfilerActivity.CUDA] * torch.cuda.is_available()
        self._headroom_profiler = profile(activities=[ProfilerActivity.CPU, *devices])
        self._headroom_profiler.start()

    def headroom_stop_profile(self, trace: str) -> list[dict[str, Any]]:
        """Stop the profile, and return each step's kernels. The whole trace is written to `trace`, if that is given."""
        profiler: Any = self._headroom_profiler
        profiler.stop()
        self.execute_model = self._headroom_execute
        if trace:
            profiler.export_chrome_trace(trace)
        return _steps(profiler.profiler.kineto_results.events())


def _steps(events: list[Any]) -> list[dict[str, Any]]:
    on_host = sorted((each for each in events if each.device_type() == DeviceType.CPU), key=lambda e: e.start_ns())
    marks = [each for each in on_host if each.name() in _STEPS]
    starts = [each.start_ns() for each in marks]
    steps: list[dict[str, Any]] = [{"phase": each.name(), "kernels": []} for each in marks]
    found = _device_kernels(events, on_host) if torch.cuda.is_available() else _outermost(on_host)
    for launched, launch, event in found:
        if index := bisect_right(starts, launched):
            times = [(moment - starts[0]) / 1e3 for moment in (event.start_ns(), event.end_ns())]
            steps[index - 1]["kernels"].append([event.name(), *times, launch, event.device_resource_id()])
    return steps


def _device_kernels(events: list[Any], on_host: list[Any]) -> Iterator[tuple[int, int, Any]]:
    """Yield each GPU kernel with its launch's time and id. Transfers run beside the step, and are left out."""
    launches = {each.correlation_id(): each.start_ns() for each in on_host if each.name().startswith("cu")}
    for event in sorted(events, key=lambda each: each.start_ns()):
        is_kernel = event.device_type() == DeviceType.CUDA and not event.is_user_annotation()
        if (
            is_kernel
            and event.correlation_id() in launches
            and not event.name().startswith(("Memcpy H", "Memcpy DtoH"))
        ):
            yield launches[event.correlation_id()], event.correlation_id(), event


def _outermost(on_host: list[Any]) -> Iterator[tuple[int, int, Any]]:
    """Yield torch's outermost operators, which stand in for kernels on a CPU."""
    busy_until = 0
    for event in on_host:
        if event.start_ns() >= busy_until and "::" in event.name():
            busy_until = event.end_ns()
            yield event.start_ns(), 0, event


def _record(on: bool) -> None:
    """Start or stop recording the calls that the dispatcher hands to the submission."""
    for kernel in import_module(f"{_settings['package']}.head").KERNELS:
        vars(kernel).pop("function_for", None)
        if on and kernel.folder in _settings["folders"]:
            kernel.function_for = partial(_choose, kernel, kernel.function_for)


def _choose(kernel: Any, choose: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    function = choose(*arguments, **options)
    return _recorded(function, kernel) if callable(function) else function


def _recorded(function: Callable[..., Any], kernel: Any) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        named = dict(zip(kernel.arguments, args, strict=True))
        tensors = {name: each for name, each in named.items() if isinstance(each, Tensor)}
        seen = {
            "operator": kernel.operator,
            "tensors": {name: _layout(each) for name, each in tensors.items()},
            "scalars": {name: each for name, each in named.items() if isinstance(each, int | float)},
        }
        record = _calls.setdefault(str(seen), {**seen, "count": 0, "traces": []})
        record["count"] += 1
        is_capturing = args[0].is_cuda and torch.cuda.is_current_stream_capturing()
        if is_capturing or len(record["traces"]) == _TRACED_CALLS:
            return function(*args, **options)
        with _tracer(kernel.operator, kernel.folder).call(tensors, profiled=False) as trace:
            result = function(*args, **options)
        record["traces"].append(trace.model_dump())
        return result

    return call


def _layout(tensor: Tensor) -> list[Any]:
    """Return the shape, the strides, and as much of the offset as decides the alignment."""
    return [tensor.shape, tensor.stride(), tensor.data_ptr() % _ALIGNMENT // tensor.element_size()]


@cache
def _tracer(operator: str, folder: str) -> Any:
    """Import the runner's tracer, then unload its packages, as vLLM's environment may have another `kernels`."""

    def set_aside() -> dict[str, Any]:
        return {
            name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in ("kernels", "runner")
        }

    theirs = set_aside()
    sys.path.insert(0, _settings["code"])
    try:
        tracer = import_module("runner.child.tracer")
        spec = import_module("kernels.operators").spec(operator)
    finally:
        sys.path.remove(_settings["code"])
        set_aside()
        sys.modules.update(theirs)
    return tracer.Tracer(spec, is_authored=lambda filename: f"/{folder}/" in filename, is_hooked=False)


def _share_weights(distinct: int) -> None:
    """Make each layer past the first `distinct` share an earlier layer's weights, as soon as it is built."""
    from vllm.model_executor.models import utils

    make_layers = utils.make_layers

    def making(count: int, make: Callable[..., Any], prefix: str) -> Any:
        made: list[Any] = []

        def make_shared(prefix: str) -> Any:
            made.append(layer := make(prefix=prefix))
            pairs: Iterable[Any] = zip(layer.parameters(), made[(len(made) - 1) % distinct].parameters(), strict=True)
            for own, earlier in pairs:
                own.data = earlier.data
            return layer

        return make_layers(count, make_shared, prefix)

    for name, module in list(sys.modules.items()):  # A model that has been imported holds its own reference.
        if name.startswith("vllm.") and vars(module).get("make_layers") is make_layers:
            vars(module)["make_layers"] = making


def _keep_cache_write_in_graph() -> None:
    """Split the graph as the candidate's wheel does, so that what that setting gains or loses is on both sides."""
    from vllm.v1.worker.worker_base import WorkerWrapperBase

    init_device, splitting = WorkerWrapperBase.init_device, import_module(f"{_settings['package']}.vllm.splitting")

    def with_the_setting(wrapper: Any) -> Any:
        splitting.keep_cache_write_in_graph(wrapper.worker.vllm_config)
        return init_device(wrapper)

    WorkerWrapperBase.init_device = with_the_setting


def _wait_for_the_weights() -> None:
    """Block until the supervisor says go. A server starts early, but may not use the GPU while a kernel is checked."""
    while not Path(__file__).with_name("go").exists():
        time.sleep(0.05)


if _settings["distinct_layers"]:
    _share_weights(_settings["distinct_layers"])
if _settings["keeps_cache_write_in_graph"]:
    _keep_cache_write_in_graph()
if _settings["drawn"]:
    import_module("headroom_seeded_weights").install(*_settings["drawn"])
if _settings["is_recording"]:
    _record(on=True)
_wait_for_the_weights()
