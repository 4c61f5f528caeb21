"""The child that holds a model. It serves as the head, with a stand-in for an operator, or with the candidate."""

import os
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kernels import operators
from kernels.contract import Kernel
from kernels.manifest import parse_manifest
from kernels.targets import load_target
from kernels.traffic import Request, Room
from runner.child import hooks, loading, roofline, step_profile
from runner.child.probe import indices_of
from runner.child.timer import Timer
from runner.engine import model
from runner.engine.transformers.batching import Engine
from runner.engine.transformers.decoder import Decoder
from runner.engine.transformers.seating import STAND_INS, Seat, Sizes, within
from runner.engine.transformers.seats import Seats
from runner.engine.transformers.weights import Weights
from runner.sandbox.wire import Activity, Calls, Trace

_RECOMPILES = 256
"""Each engine and each staged call has seats of its own, and dynamo counts those as recompiles of one function."""
_WATCHED_CALLS = 12
"""Of each shape. Watching is slow."""


class Arm(Timer):
    def load_model(self, target: Any, weights: str | None, core: int | None, accepted: list[str]) -> None:
        """`accepted` are the manifests of the head's kernels."""
        if core is not None:
            os.sched_setaffinity(0, {core})
        torch._dynamo.config.recompile_limit = _RECOMPILES
        self._target = load_target(target)
        self._room = Room.of(self._target)
        built = model.build(self._target, self._device, Path(weights) if weights else None)
        self._weights = Weights(built, self._target, self._room.context)
        self._accepted = [
            (manifest, loading.import_accepted(number, manifest, self._target))
            for number, manifest in enumerate(map(parse_manifest, accepted))
        ]
        self._engines: dict[str, Engine] = {}
        self._traces: dict[Sizes, list[Trace]] = {}

    def open(self, engine: str, compiles: bool) -> None:
        """An engine with the head's kernels and, if one is loaded, the submission."""
        seats, seat = self._seats(compiles)
        self._open(engine, seats, seat, self._room, compiles)

    def open_without(self, engine: str, operator: str, stand_in: str, everywhere: bool) -> None:
        """The head with a stand-in for an operator, by default only where the submission's envelope covers."""
        target = self._target
        seats, _ = self._seats(target.compiles)
        envelope = None if everywhere else self._manifest.envelope
        seat = Seat(seats, operators.spec(operator), envelope, target.dtype, compiles=target.compiles)
        seat.kernel = STAND_INS[stand_in](seat)
        self._open(engine, seats, seat, self._room.only_for(target.workload), target.compiles)

    def capture(self, engine: str, context: int) -> None:
        self._engines[engine].capture(context)

    def serve(self, engine: str, requests: list[Any], is_watched: bool = False, **options: Any) -> dict[str, Any]:
        serving, start = self._engines[engine], time.perf_counter()
        parsed = [Request(*request) for request in requests]
        if is_watched and serving.seat:
            self._serve_watched(serving, serving.seat, parsed, options)
        else:
            self._serve(serving, parsed, options)
        waiting = serving.waited / (time.perf_counter() - start)
        calls = [
            Calls(dims=dict(sizes), count=count, traces=self._traces.get(sizes, []) if is_watched else [])
            for sizes, count in serving.calls.items()
        ]
        if self._submitted:
            self._seal.check()
        return Activity(calls=calls, host_busy=1 - waiting if self._device == "cuda" else None).model_dump()

    def profile(self, engine: str, requests: list[Any]) -> dict[str, Any]:
        parsed = [Request(*request) for request in requests]
        return step_profile.account(self._engines[engine], parsed, self._device).model_dump()

    def roofline(self) -> dict[str, Any]:
        return roofline.measure(self._device, getattr(torch, self._target.dtype)).model_dump()

    def _open(self, name: str, seats: Seats, seat: Seat | None, room: Room, compiles: bool) -> None:
        decoder = Decoder(self._weights, self._target, seats, room.requests, compiles=compiles)
        self._engines[name] = Engine(self._weights, decoder, room, seat, compiles=compiles)

    def _seats(self, compiles: bool) -> tuple[Seats, Seat | None]:
        """With the submission's seat."""
        seats, seat = Seats(self._target), None
        for manifest, kernel in [*self._accepted, *([(self._manifest, self._submitted)] if self._submitted else [])]:
            seat = Seat(seats, manifest.spec, manifest.envelope, self._target.dtype, compiles=compiles)
            seat.kernel = within(kernel, seat, manifest.envelope)
        return seats, seat if self._submitted else None

    def _to_stage(self, inputs: dict[str, Tensor], as_peer: bool) -> Kernel:
        """The operator as this arm's model calls it. The peer is the first head's, through torch.compile."""
        seats = Seats(self._target) if as_peer else self._seats(self._target.compiles)[0]
        seats.ready(inputs)
        kernel: Kernel = getattr(seats, self._spec.name)
        if as_peer or (self._target.compiles and self._spec.name not in seats.taken):
            return torch.compile(kernel, dynamic=False)
        return kernel

    def _serve(self, engine: Engine, requests: list[Request], options: dict[str, Any]) -> None:
        for event in engine.generate(requests, **options):
            self._report(event)
        self.settle()

    def _serve_watched(self, engine: Engine, seat: Seat, requests: list[Request], options: dict[str, Any]) -> None:
        kernel = seat.kernel

        def watched(*args: Any) -> Any:
            traces = self._traces.setdefault(seat.sizes, [])
            if len(traces) == _WATCHED_CALLS or (self._device == "cuda" and torch.cuda.is_current_stream_capturing()):
                return kernel(*args)
            tensors = {name: arg for name, arg in zip(self._spec.arguments, args, strict=True) if torch.is_tensor(arg)}
            with self._watch.call(indices=indices_of(self._spec, tensors)) as trace:
                traces.append(trace)
                return kernel(*args)

        seat.kernel = watched
        with hooks.installed(self._watch, self._language, self._built):
            self._serve(engine, requests, options)
        seat.kernel = kernel
