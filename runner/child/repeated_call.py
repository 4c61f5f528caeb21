"""Prepares one kernel call for repetition, as the target runs it: from a CUDA graph on a GPU, or in a loop."""

import time
from collections.abc import Callable, Mapping
from itertools import cycle, islice

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from kernels.contract import Kernel, outputs_of
from kernels.spec import Spec
from runner.child.memory import bits
from runner.sandbox.messages import Call, CallOverhead

_HOST_CALLS = 20


class RepeatedCall:
    """Repeats a call. With several `copies` it rotates through that many sets of the inputs that must be cache-cold.

    A kernel that fed on its own outputs would soon be timed on zeros or infinities, and could not be checked. So the
    inputs that it overwrites are restored before each call, as the kernel before it in a model would write them.
    """

    def __init__(
        self, kernel: Kernel, spec: Spec, call: Call, inputs: dict[str, Tensor], calls: int, copies: int, device: str
    ) -> None:
        self._kernel, self._spec = kernel, spec
        self._input_sets = [
            inputs,
            *(inputs | {name: inputs[name].clone() for name in spec.cold} for _ in range(copies - 1)),
        ]
        self._arguments = list(islice(cycle(map(call.bind, self._input_sets)), calls))
        originals = {name: inputs[name].clone() for name in spec.mutable if name not in spec.outputs}
        self._returned = kernel(*self._arguments[0])  # Compiles and tunes.
        self._overwritten = {
            name: value for name, value in originals.items() if not torch.equal(bits(value), bits(inputs[name]))
        }
        self._graph = _capture(self._run) if device == "cuda" else None
        self._restore_graph = _capture(self._restore_only) if self._graph and self._overwritten else None

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return outputs_of(self._spec, self._returned, self._input_sets[0])

    def refill(self, values: Mapping[str, Tensor]) -> None:
        """Poison the outputs and copy new values into the same input buffers, so that a cached result is wrong."""
        for output in tree_leaves(self.outputs):
            bits(output.data).fill_(-1)
        for number, inputs in enumerate(self._input_sets):
            for name in self._spec.cold if number else inputs:
                inputs[name].data.copy_(values[name])
        for name, value in self._overwritten.items():
            value.copy_(values[name])

    def repeat(self, count: int, *, calling: bool = True) -> None:
        """Run all the calls `count` times. Without `calling`, only restore the inputs, to measure that overhead."""
        graph, loop = (self._graph, self._run) if calling else (self._restore_graph, self._restore_only)
        run = graph.replay if graph else loop
        for _ in range(count):
            run()

    def cost(self) -> CallOverhead:
        """Measure the costs that a replayed graph hides: the time in Python, and the memory besides the outputs."""
        if not self._graph:
            return CallOverhead(is_in_place=bool(self._overwritten))
        arguments = self._arguments[0]
        torch.cuda.reset_peak_memory_stats()
        outputs = self._kernel(*arguments)
        workspace = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        del outputs
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(_HOST_CALLS):
            self._kernel(*arguments)
        seconds = (time.perf_counter() - start) / _HOST_CALLS
        return CallOverhead(host_seconds=seconds, workspace_bytes=workspace, is_in_place=bool(self._overwritten))

    def _run(self) -> None:
        kernel = self._kernel
        for arguments in self._arguments:
            if self._overwritten:
                self._restore_inputs()
            self._returned = kernel(*arguments)

    def _restore_only(self) -> None:
        for _ in self._arguments:
            self._restore_inputs()

    def _restore_inputs(self) -> None:
        for name, value in self._overwritten.items():
            # `copy_` would be a memcpy node of a graph, and a model has a kernel here.
            torch.mul(value, 1, out=self._input_sets[0][name])


def _capture(run: Callable[[], None]) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            run()
    except RuntimeError as error:
        raise RuntimeError(
            "the call cannot be captured in a CUDA graph: does it wait for the GPU, or use another stream?"
        ) from error
    return graph
