"""The child that loads the kernel and runs it for the correctness rungs."""

import gc
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from kernels.contract import Kernel, outputs_of
from kernels.draw import Tensors
from kernels.languages import LANGUAGES
from kernels.stretch import Rows
from runner.child import hooks
from runner.child.collective import CollectiveObserver
from runner.child.memory import POISON, bits, claim_freed_memory, snapshot
from runner.child.stretched import StretchingObserver
from runner.child.timer import Timer
from runner.sandbox.messages import Call, Mode, pack

_LOAD_SIZE = 2048


class Harness(Timer):
    def prepare(self, target: Any, manifest: str) -> None:
        super().prepare(target, manifest)
        self._hooks = ExitStack()
        if self._mode is not Mode.NATIVE and self._language == "triton":
            from runner.child import interpreter, without_gpu

            self._hooks.enter_context(without_gpu.pretend(self._target.hardware.kind, self._architecture))
            if self._mode is Mode.INTERPRET:
                interpreter.prepare()
        self._hooks.enter_context(hooks.installed(self._tracer, self._language, self._built))

    def dry_run(self, call: dict[str, Any], tensors: Tensors | None = None) -> dict[str, Any]:
        parsed = Call.model_validate(call)
        # Launches that cannot be held back need real values.
        values = self._values(parsed, tensors, uninitialised=LANGUAGES[self._language].can_intercept)
        return self._observer.dry_run(parsed, values)[0].model_dump()

    def observe(self, call: dict[str, Any], launch: bool = True, tensors: Tensors | None = None) -> tuple[Any, Tensors]:
        parsed = Call.model_validate(call)
        observation, results = self._observer.observe(parsed, self._values(parsed, tensors), launch=launch)
        self.synchronize()  # A fault on the device belongs to this case, even if the call raised.
        self._tamper_check.check()
        return observation.model_dump(), results

    def observe_stretched(self, call: dict[str, Any], tensors: Tensors | None = None) -> dict[str, Any]:
        assert isinstance(self._observer, StretchingObserver)
        parsed = Call.model_validate(call)
        observation, _ = self._observer.observe_stretched(parsed, self._values(parsed, tensors))
        self.synchronize()
        self._tamper_check.check()
        return observation.model_dump()

    def sample(self, call: dict[str, Any], samples: list[Rows]) -> tuple[Any, Tensors]:
        """Return these rows of the outputs of the huge call that was observed last."""
        assert isinstance(self._observer, StretchingObserver)
        observation, results = self._observer.sample(samples)
        return observation.model_dump(), results

    def release(self) -> None:
        vars(self).pop("_observer", None)
        self._tracer.allocations = []
        gc.collect()
        super().release()

    def stage(self, *args: Any, **kwargs: Any) -> Any:
        """Stage the call and return its trace, because a wrapper may take another path while a graph is captured."""
        super().stage(*args, **kwargs)
        return self._staged_trace.model_dump()

    def run_unguarded(self, call: dict[str, Any], tensors: Tensors | None = None) -> None:
        """Make the call on allocations of exactly its inputs' sizes, so that compute-sanitizer sees stray accesses."""
        parsed = Call.model_validate(call)
        self._kernel(*parsed.bind(self._values(parsed, tensors)))
        self.synchronize()

    def stress(self, call: dict[str, Any], repeats: int, tensors: Tensors | None = None) -> tuple[None, Tensors]:
        """Repeat the call under a varying load on the GPU, and return the outputs that differ most from the first."""
        parsed = Call.model_validate(call)
        values = self._values(parsed, tensors)
        side, load = torch.cuda.Stream(), torch.ones(_LOAD_SIZE, _LOAD_SIZE, device=self._device)
        first: tuple[Tensor, ...] = ()
        furthest, distance = first, -1.0
        written = (*self._spec.outputs, *self._manifest.envelope.mutates)
        for repeat in range(repeats):
            with torch.cuda.stream(side):
                for _ in range(repeat % 3):
                    load.mm(load)
            inputs = {name: value.clone() if name in written else value for name, value in values.items()}
            outputs = outputs_of(self._spec, self._kernel(*parsed.bind(inputs)), inputs)
            first = first or outputs
            if (now := sum(map(_distance, outputs, first))) > distance:
                furthest, distance = outputs, now
        self.synchronize()
        return None, pack(map(snapshot, furthest))

    def replay_over_freed_memory(self, slot: int) -> bool:
        """Replay a staged call once all freed memory is in use again, and return whether it left that memory alone."""
        others = claim_freed_memory()
        self.repeat(slot, 1)
        return all(int(other.min()) == POISON for other in others)

    def run_with_late_inputs(self, call: dict[str, Any], tensors: Tensors | None = None) -> tuple[None, Tensors]:
        """Make the call behind a kernel that lets it start before its inputs are written."""
        from runner.child.dependent_launch import write_late  # Only a GPU runner has Triton for certain.

        parsed = Call.model_validate(call)
        values = self._values(parsed, tensors)
        inputs = write_late(values)
        outputs = outputs_of(self._spec, self._kernel(*parsed.bind(inputs)), inputs)
        self.synchronize()
        return None, pack(map(snapshot, outputs))

    def _to_stage(self, inputs: Tensors, as_peer: bool) -> Kernel:
        def traced(*args: Any) -> Any:
            with self._tracer.call(inputs, profiled=False) as self._staged_trace:
                return self._kernel(*args)

        return traced

    @cached_property
    def _observer(self) -> StretchingObserver | CollectiveObserver:
        assert self._submitted
        if self._spec.transport:
            return CollectiveObserver(self._submitted, self._spec, self._manifest.envelope, self._tracer)
        return StretchingObserver(self._submitted, self._spec, self._manifest.envelope, self._device, self._tracer)


def _distance(one: Tensor, other: Tensor) -> float:
    if torch.equal(bits(one), bits(other)):
        return 0.0
    return (one.double() - other.double()).abs().nan_to_num(nan=torch.inf).max().item() + 1e-300
