"""The child that holds a model. It serves as the head, with an operator ablated, or with the candidate."""

import os
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kernels import operators
from kernels.contract import Kernel
from kernels.targets import load_target
from kernels.traffic import EngineCapacity, Request
from runner.child import compilers, hooks, roofline, source
from runner.child.timer import Timer
from runner.engine import model
from runner.engine.transformers import stock
from runner.engine.transformers.ablations import ABLATIONS
from runner.engine.transformers.batching import Engine
from runner.engine.transformers.call_counter import CallCounter, Sizes
from runner.engine.transformers.operators import Operators
from runner.engine.transformers.package import InstalledWheel
from runner.ladder.engines.transformers import step_profile
from runner.sandbox.messages import CallCount, ServingStats, Trace

_RECOMPILES = 256
"""Each engine and each staged call has modules of its own, which dynamo counts as recompiles of one function."""
_TRACED_CALLS = 12
"""Only this many calls of each shape are traced, because tracing is slow."""


class Arm(Timer):
    def load_model(
        self, target: Any, weights: str | None, core: int | None, site: str, package: str, accepted: int
    ) -> None:
        """Build the model and import the wheel from `site`. Its first `accepted` kernels are the head's."""
        if core is not None:
            os.sched_setaffinity(0, {core})
        torch._dynamo.config.recompile_limit = _RECOMPILES
        self._target = load_target(target)
        self._capacity = EngineCapacity.of(self._target)
        self._wheel = InstalledWheel(Path(site), package)
        self._model = model.build(self._target, self._device, Path(weights) if weights else None)
        stock.prepare(self._model, self._target, self._wheel.fp8)
        for kernel in self._wheel.kernels[:accepted]:
            self._wheel.load(kernel, self._device)
        self._engines: dict[str, Engine] = {}
        self._traces: dict[Sizes, list[Trace]] = {}

    def load(self) -> None:
        """Build and import the submission, as the wheel does."""
        kernel = self._wheel.kernels[-1]
        source.register_copy(kernel.folder)
        source.register_installed_packages()
        hooks.track_builds(self._language)
        compilers.keep_nvcc_output()
        self._wheel.load(kernel, self._device)
        self._submitted = partial(self._call_submission, self._operators(self._wheel.seats([kernel])))
        self._tamper_check.check()

    def open(self, engine: str, compiles: bool) -> None:
        """Open an engine whose model the wheel has patched."""
        served = stock.copy_modules(self._model)
        self._wheel.patch(served)
        self._engines[engine] = Engine(served, self._capacity, ranks=self._target.tensor_parallel, compiles=compiles)

    def open_without(self, engine: str, operator: str, ablation: str, everywhere: bool) -> dict[str, bool]:
        """Open the head with an operator ablated, at every shape or where the submission's envelope covers."""
        target, served = self._target, stock.copy_modules(self._model)
        head = Operators(target, self._wheel.seats(), self._wheel.fp8, joins_qkv=True)
        seats = ABLATIONS[ablation](head, operators.spec(operator), None if everywhere else self._manifest.envelope)
        patch = self._wheel.patch_with(served, seats)
        capacity = self._capacity.only_for(target.workload)
        self._engines[engine] = Engine(served, capacity, ranks=target.tensor_parallel, compiles=target.compiles)
        self._engines[engine].call_counter = seats.call_counter
        return {"has_place": patch.has_place(operator)}

    def capture(self, engine: str, context: int) -> None:
        self._engines[engine].capture(context)

    def serve(self, engine: str, requests: list[Any], is_traced: bool = False, **options: Any) -> dict[str, Any]:
        serving, start = self._engines[engine], time.perf_counter()
        parsed = [Request(*request) for request in requests]
        if is_traced and self._submitted:
            self._serve_traced(serving, parsed, options)
        else:
            self._serve(serving, parsed, options)
        waiting = serving.waited / (time.perf_counter() - start)
        calls = [
            CallCount(dims=dict(sizes), count=count, traces=self._traces.get(sizes, []) if is_traced else [])
            for sizes, count in serving.calls.items()
        ]
        if self._submitted:
            self._tamper_check.check()
        return ServingStats(calls=calls, host_busy=1 - waiting if self._device == "cuda" else None).model_dump()

    def profile(self, engine: str, requests: list[Any]) -> dict[str, Any]:
        parsed = [Request(*request) for request in requests]
        return step_profile.breakdown(self._engines[engine], parsed, self._device).model_dump()

    def roofline(self) -> dict[str, Any]:
        return roofline.measure(self._device, getattr(torch, self._target.dtype)).model_dump()

    def _to_stage(self, inputs: dict[str, Tensor], as_peer: bool) -> Kernel:
        """Return the operator as this arm's model calls it. The peer is transformers' own, through torch.compile."""
        name, seats = self._spec.name, self._wheel.seats([] if as_peer else None)
        head = self._operators(seats)
        head.lay_out(inputs)
        head.ready(inputs)
        if self._submitted:
            return self._submitted
        if seats.has(name):
            return partial(head.call, name, overwrite=self._spec.mutable)
        kernel: Kernel = getattr(head, name)
        return torch.compile(kernel, dynamic=False) if as_peer or self._target.compiles else kernel

    def _operators(self, seats: Any) -> Operators:
        """Return the operators in the variants that the submission declares."""
        head = Operators(self._target, seats, self._wheel.fp8)
        head.variants = self._manifest.envelope.variants.model_dump(exclude_defaults=True)
        return head

    def _call_submission(self, alone: Operators, *args: Any) -> Any:
        """Call the submission through the dispatcher, and raise rather than let other code be timed in its place."""
        result = alone.try_call(self._spec.name, *args, overwrite=self._spec.mutable)
        if result is None:
            raise RuntimeError(f"the wheel does not give it this call: {'; '.join(alone.seats.reasons.values())}")
        return None if result is True else result

    def _serve(self, engine: Engine, requests: list[Request], options: dict[str, Any]) -> None:
        for event in engine.generate(requests, **options):
            self._report(event)
        self.synchronize()

    def _serve_traced(self, engine: Engine, requests: list[Request], options: dict[str, Any]) -> None:
        """Serve while counting and tracing calls. The dispatcher asks the submission first, so none is missed."""
        kernel, call_counter = self._wheel.kernels[-1], CallCounter(self._spec)
        choose = kernel.function_for

        def function_for(args: Any, variants: Any) -> Any:
            sizes, found = call_counter.count(args), choose(args, variants)
            return partial(self._traced, found, sizes) if callable(found) else found

        kernel.function_for, engine.call_counter = function_for, call_counter
        with hooks.installed(self._tracer, self._language, self._built):
            self._serve(engine, requests, options)
        del kernel.function_for
        engine.call_counter = None

    def _traced(self, function: Kernel, sizes: Sizes, *args: Any, **out: Tensor) -> Any:
        traces = self._traces.setdefault(sizes, [])
        if len(traces) == _TRACED_CALLS or (self._device == "cuda" and torch.cuda.is_current_stream_capturing()):
            return function(*args, **out)
        tensors = {name: arg for name, arg in zip(self._spec.arguments, args, strict=True) if torch.is_tensor(arg)}
        with self._tracer.call(tensors) as trace:
            traces.append(trace)
            return function(*args, **out)
