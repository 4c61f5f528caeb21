"""Calls a kernel on a huge case, which is built here from a small one. Only sampled rows of the outputs leave."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from kernels.contract import outputs_of
from kernels.layouts import place
from kernels.stretch import Rows, Stretch, sample
from runner.child.errors import describe
from runner.child.memory import POISON, GuardedBuffer, SparseBuffer, bits, snapshot
from runner.child.observer import CallObserver, ObservedCall
from runner.sandbox.messages import Call, Observation, Trace, pack

_SPARE = 0.1
"""The share of a GPU's memory that is left to other processes, and to the code that a kernel loads."""
_HELD_BYTES = 2**30
_LEAST_SPARSE_BYTES = 2**24


class StretchedInputs:
    def __init__(self, stretch: Stretch, device: str) -> None:
        self.stretch = stretch
        self.tensors: dict[str, Tensor] = {}
        self.views: dict[str, Tensor] = {}
        """These are separate views of the same elements, which the kernel cannot point elsewhere."""
        self._memory: dict[str, GuardedBuffer | SparseBuffer] = {}
        for name, value in stretch.core.items():
            shape = stretch.shape(name)
            placement = place(stretch.case.arrangements.get(name, "dense"), shape)
            size = (placement.extent(shape) * value.element_size() + 7) // 8 * 8
            rows = self._rows_in_use(name)
            if device == "cpu" and size > _LEAST_SPARSE_BYTES and rows is not None:
                stride, width = (each * value.element_size() for each in (placement.strides[0], _width(shape)))
                self._memory[name] = SparseBuffer(size, [(row * stride, width) for row in rows])
            else:
                self._memory[name] = GuardedBuffer(size, device, POISON, inside=0)
            memory = self._memory[name]
            self.tensors[name], self.views[name] = (memory.view(value, placement.strides, 0, shape) for _ in range(2))
            stretch.write(name, self.views[name])
        self._checksums = {name: memory.checksum() for name, memory in self._memory.items()}

    def changed(self, mutable: tuple[str, ...]) -> Iterator[str]:
        """Name the inputs that were written to, other than where the operator or the envelope allows it."""
        for name, memory in self._memory.items():
            if name in mutable or name in self.stretch.spec.outputs:
                self.stretch.write(name, self.views[name])
            if memory.checksum() != self._checksums[name]:
                yield name

    def _rows_in_use(self, name: str) -> list[int] | None:
        """List the rows that hold values, if large gaps may lie between them."""
        stretch = self.stretch
        if name in stretch.case.arrangements:
            return list(range(stretch.shape(name)[0]))
        first = stretch.dims(name)[:1]
        if name in stretch.spec.size_domain.indices or not set(first) & stretch.places.keys():
            return None
        return list(stretch.places[first[0]].values())


class StretchingObserver(CallObserver):
    """Keeps the outputs of a huge call until it is told which rows to send, so the kernel cannot know them."""

    _kept: tuple[StretchedInputs, tuple[Tensor, ...]] | None = None

    def observe_stretched(self, call: Call, values: Mapping[str, Tensor]) -> ObservedCall:
        """Make the call on inputs that are stretched from `values`. If all is well, `sample` must follow."""
        self._inputs = None
        with _within_free_memory(self._device):
            observation = self._call_stretched(call, values)
        if not self._kept:
            self._release()
        return observation, {}

    def sample(self, samples: list[Rows]) -> ObservedCall:
        """Return each sample of the outputs, one after another, and free the call's memory."""
        observed = self._sample(samples)
        self._release()
        return observed

    def _call_stretched(self, call: Call, values: Mapping[str, Tensor]) -> Observation:
        trace, self._kept = Trace(), None
        try:
            inputs = StretchedInputs(Stretch(self._spec, call.case, values), self._device)
            with self._tracer.call(inputs.tensors) as trace:
                returned = self._kernel(*call.bind(inputs.tensors))
        except Exception as error:
            return Observation(trace=trace, raised=describe(error))
        outputs = outputs_of(self._spec, returned, inputs.views)
        if problem := self._type_violation(outputs) or self._shape_violation(inputs.stretch, outputs):
            return Observation(trace=trace, violations=[problem])
        if violations := list(self._overruns()):
            return Observation(trace=trace, violations=violations)
        self._kept = inputs, outputs
        return Observation(trace=trace)

    def _sample(self, samples: list[Rows]) -> ObservedCall:
        assert self._kept
        inputs, outputs = self._kept
        named = list(zip(outputs, self._spec.size_domain.outputs, strict=True))
        tensors = pack(snapshot(sample(bits(y), dims, rows).view(y.dtype)) for rows in samples for y, dims in named)
        changed = [f"The call changed {name}, or memory next to it." for name in inputs.changed(self._envelope.mutates)]
        return Observation(trace=Trace(), violations=changed), tensors

    def _shape_violation(self, stretch: Stretch, outputs: tuple[Tensor, ...]) -> str:
        if len(outputs) != len(self._spec.outputs):
            return "The call returned the wrong number of tensors."
        for output, dims in zip(outputs, self._spec.size_domain.outputs, strict=True):
            if output.dim() < len(dims) or stretch.stretched(dims, output.shape) != output.shape:
                return f"The output has the wrong shape: {list(output.shape)}."
        return ""

    def _release(self) -> None:
        self._kept, self._tracer.allocations = None, []
        if self._device == "cuda":
            if torch.cuda.memory_allocated() > _HELD_BYTES:  # A traceback or a compiler may hold tensors in a cycle.
                gc.collect()
            torch.cuda.empty_cache()


@contextmanager
def _within_free_memory(device: str) -> Iterator[None]:
    """Make an allocation fail before it takes the last of a GPU's memory."""
    if device != "cuda":
        yield
        return
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    torch.cuda.set_per_process_memory_fraction(max((free + torch.cuda.memory_reserved()) / total - _SPARE, 0.02))
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def _width(shape: tuple[int, ...]) -> int:
    return torch.Size(shape[1:]).numel()
