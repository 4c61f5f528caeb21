"""Traces a kernel's Python code during a call: its launches, its library calls and its warnings.

A wrapper may allocate, view, fill and copy tensors, which is called plumbing here. Any other operation on the inputs'
values is a library call, since the author's own kernel has to compute the result.
"""

import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from runner.child import source
from runner.child.memory import GuardedBuffer, move_to_guarded
from runner.sandbox.messages import Trace

_UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_ALLOCATIONS = _UNINITIALISED | {
    "zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones", "full", "full_like", "new_full",
}  # fmt: skip
_COPIES = {"clone", "_to_copy", "cat", "stack", "constant_pad_nd", "repeat"}
_PLUMBING = _ALLOCATIONS | _COPIES | {
    "copy_", "fill_", "zero_", "set_", "resize_", "_unsafe_view", "record_stream", "is_pinned", "is_same_size",
}  # fmt: skip


class Tracer:
    def __init__(self, transport: Sequence[str] = (), is_authored: Callable[[str], bool] = source.is_authored) -> None:
        """`transport` names the torch.distributed operations that count as plumbing."""
        self._plumbing, self._is_authored = _PLUMBING | set(transport), is_authored
        self.around_call: Callable[[], AbstractContextManager[None]] = nullcontext
        self.computed_constants = False
        self._indices: dict[int, Tensor] = {}
        self.allocations: list[GuardedBuffer] = []
        self.worked_after_returning = False
        self._trace: Trace | None = None
        self._launches_run = True
        self._thread = threading.local()
        self._constants: dict[int, Tensor] = {}
        """Holds, by storage, this call's tensors that do not depend on its inputs. Arithmetic on them is plumbing."""
        self._fallback_stack: tuple[str, ...] = ()
        self._announced: set[tuple[str, ...]] = set()

    @contextmanager
    def call(self, *, launch: bool = True, indices: Iterable[Tensor] = (), profiled: bool = True) -> Iterator[Trace]:
        """Trace the `with` block as one call. Without `launch`, the author's launches are recorded but not run.

        Arithmetic on `indices`, such as lengths and offsets, counts as plumbing. Turn `profiled` off while a graph is
        captured, since no profiler can run then.
        """
        trace = Trace()
        self._indices = {tensor.untyped_storage().data_ptr(): tensor for tensor in indices}
        self.allocations, self._constants, self._launches_run = [], dict(self._indices), launch
        self.computed_constants = False

        def on_warning(message: object, category: object, filename: str, *rest: object) -> None:
            # Only the author's own call to warn announces a fallback. Torch's and NumPy's warnings do not.
            caller = next(f for f in reversed(traceback.extract_stack()[:-1]) if not f.filename.endswith("warnings.py"))
            is_own = self._is_authored(caller.filename) and "warn" in (caller.line or "")
            trace.announced |= is_own and self.is_recording

        with warnings.catch_warnings(action="always"), self.dispatch_mode():
            warnings.showwarning = on_warning  # type: ignore[assignment]
            self._trace = trace
            try:
                with self.around_call() if profiled else nullcontext():
                    yield trace
            finally:
                self._trace = None
        # A fallback may warn only once, but one fallback's warning does not cover another.
        if trace.library_calls and trace.announced:
            self._announced.add(self._fallback_stack)
        trace.announced |= bool(trace.library_calls) and self._fallback_stack in self._announced

    def dispatch_mode(self) -> TorchDispatchMode:
        """Return a context in which torch's operations on this thread are traced."""
        return _TracingMode(self)

    @property
    def is_recording(self) -> bool:
        return self._trace is not None and not getattr(self._thread, "paused", False)

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._thread.paused = getattr(self._thread, "paused", False), True
        try:
            yield
        finally:
            self._thread.paused = before

    @contextmanager
    def launch(self, name: str, *, is_authored: bool) -> Iterator[bool]:
        """Record the `with` block as a launch, and yield whether the launch should really run."""
        trace = self._trace if self.is_recording else None
        if trace and is_authored:
            trace.launches.append(name)
            self._constants = dict(self._indices)  # The kernel may write to any of the others.
        elif trace:
            self.record_library_call(name)
        with self.paused():
            yield self._launches_run or not (trace and is_authored)
        if self._trace is None and threading.current_thread() is not threading.main_thread():
            self.worked_after_returning = True

    def record_library_call(self, name: str) -> None:
        if self._trace is None or not self.is_recording:
            return
        if not self._trace.library_calls:
            frames = source.authored_frames(traceback.extract_stack())
            self._fallback_stack = tuple(map(source.format_frame, frames))
            self._trace.library_site = self._fallback_stack[-1] if frames else ""
        if len(self._trace.library_calls) < 50:
            self._trace.library_calls.append(name)

    def is_constant(self, tensor: Tensor) -> bool:
        return not tensor.numel() or tensor.untyped_storage().data_ptr() in self._constants

    def run_operation(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Run a torch operation. Record it unless it is plumbing, and put guard bands round what it allocates."""
        name = operation.overloadpacket.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        from_constants = name in _ALLOCATIONS or all(map(self.is_constant, tensors))
        if name == "lift_fresh":  # torch.tensor([...]), made from Python numbers.
            from_constants = True
        is_view = operation.is_view or torch.Tag.inplace_view in operation.tags
        if not (is_view or name in self._plumbing):
            self.computed_constants |= from_constants
            if not from_constants:
                self.record_library_call(f"torch's {name}")
        result = operation(*args, **kwargs)
        if name in ("_to_copy", "copy_") and not from_constants and _is_fp8(result) and not all(map(_is_fp8, tensors)):
            self.record_library_call("torch's cast to FP8")
        if isinstance(result, Tensor) and result.numel():
            if name in _ALLOCATIONS | _COPIES and "out" not in kwargs:
                result, memory = move_to_guarded(result, keep=name not in _UNINITIALISED)
                self.allocations.append(memory)
            if from_constants:
                self._constants[result.untyped_storage().data_ptr()] = result
            else:
                self._constants.pop(result.untyped_storage().data_ptr(), None)
        elif from_constants and isinstance(result, tuple | list) and operation.namespace == "aten":
            self._constants |= {each.untyped_storage().data_ptr(): each for each in result if isinstance(each, Tensor)}
        elif operation.namespace == "c10d":  # Another rank's values have arrived.
            self._constants = dict(self._indices)
        return result


def _is_fp8(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() == 1


class _TracingMode(TorchDispatchMode):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._tracer = tracer

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operation imports torch._dynamo, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self._tracer.is_recording:
            return func(*args, **kwargs)
        if func.namespace != "aten" and getattr(func, "_defined_in_python", False):
            # An operator registered with torch.library is only a wrapper: look inside it.
            on_gpu = any(isinstance(leaf, Tensor) and leaf.is_cuda for leaf in tree_leaves((args, kwargs)))
            backend = torch._C.DispatchKey.CUDA if on_gpu else torch._C.DispatchKey.CPU
            with self:
                return func.redispatch(torch._C.DispatchKeySet(backend), *args, **kwargs)
        return self._tracer.run_operation(func, args, kwargs)
