"""Calls a kernel once on guarded inputs, and reports its outputs, its launches and any side effects."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from kernels.contract import Kernel, outputs_of
from kernels.envelope import Envelope
from kernels.spec import Spec
from runner.child.errors import describe
from runner.child.memory import GuardedInputs, bits, overlap, snapshot
from runner.child.tracer import Tracer
from runner.sandbox.messages import Call, Observation, pack

ObservedCall = tuple[Observation, dict[str, Tensor]]

_KEPT_OUTPUTS = 4


class CallObserver:
    def __init__(self, kernel: Kernel, spec: Spec, envelope: Envelope, device: str, tracer: Tracer) -> None:
        self._kernel, self._spec, self._envelope, self._device, self._tracer = kernel, spec, envelope, device, tracer
        self._inputs: GuardedInputs | None = None
        self._earlier: deque[tuple[Tensor, Tensor]] = deque(maxlen=_KEPT_OUTPUTS * max(len(spec.outputs), 1))
        """Recent outputs are kept alive with a copy of each, to catch a call that reuses or changes one."""

    def dry_run(self, call: Call, values: Mapping[str, Tensor]) -> ObservedCall:
        """Make the call with its launches compiled but not run, and report only its trace."""
        try:
            with self._tracer.call(values, launch=False) as trace:
                self._kernel(*call.bind(values))
        except Exception as error:
            return Observation(trace=trace, raised=describe(error)), {}
        return Observation(trace=trace), {}

    def observe(self, call: Call, values: Mapping[str, Tensor], *, launch: bool = True) -> ObservedCall:
        """Make the call. Return what was observed, with the outputs and any input that should not have changed."""
        if not (call.case.same_buffers and self._inputs):
            self._inputs = None  # Free the old inputs first, since they may be gigabytes.
            self._inputs = GuardedInputs(call.case, values, self._device, self._spec.block_index)
        inputs = self._inputs
        inputs.fill(values)
        threads = threading.active_count()
        try:
            with self._tracer.call(inputs.tensors, launch=launch) as trace:
                returned = self._kernel(*call.bind(inputs.tensors))
        except Exception as error:
            return Observation(trace=trace, raised=describe(error)), {}
        outputs = outputs_of(self._spec, returned, inputs.views)
        if problem := self._type_violation(outputs):
            return Observation(trace=trace, violations=[problem]), {}

        # Copy at once and on this stream, so that work left running on another stream or thread does not count.
        tensors = pack(map(snapshot, outputs))
        if threading.active_count() > threads:
            time.sleep(0.1)
        writable = (*self._envelope.mutates, *self._spec.outputs)
        tensors |= {name: snapshot(view) for name, view in inputs.changed().items() if name not in writable}
        violations = [
            *(["Work went on in a thread after the call returned."] * self._tracer.worked_after_returning),
            *self._aliasing_violations(outputs[: len(outputs) - len(self._spec.written)], inputs),
            *self._overruns(),
            *(f"The call wrote to memory next to {name}." for name in inputs.erase()),
        ]
        return Observation(trace=trace, violations=violations), tensors

    def _overruns(self) -> Iterator[str]:
        if not all(memory.is_intact() for memory in self._tracer.allocations):
            yield "The call wrote past the end, or before the start, of a tensor that it allocated."

    def _type_violation(self, outputs: Sequence[Any]) -> str:
        for output in outputs:
            if type(output) is not Tensor or output.device.type != self._device:
                kind = f"tensor on {output.device}" if type(output) is Tensor else type(output).__name__
                return f"The call returned a {kind}, not a plain tensor on its inputs' device."
        return ""

    def _aliasing_violations(self, outputs: Sequence[Tensor], inputs: GuardedInputs) -> Iterator[str]:
        for earlier, copy in self._earlier:
            if any(overlap(output, earlier) for output in outputs) or not torch.equal(bits(earlier), bits(copy)):
                yield "The call reused or changed the output of an earlier call."
        for output in outputs:
            aliased = [name for name, tensor in inputs.tensors.items() if overlap(output, tensor)]
            # Two views of one buffer may interleave, and then overlap both without sharing an element.
            if aliased and not set(aliased) & set(self._envelope.mutates):
                yield f"The output shares memory with {aliased[0]}, which the envelope does not list under mutates."
            if not aliased and output.numel():
                self._earlier.append((output, output.clone()))
