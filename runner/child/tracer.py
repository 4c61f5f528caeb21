"""Recording what a kernel's Python code does during a call: launches, library calls and warnings."""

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
from runner.child.memory import Guarded, rehouse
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
        """`transport` names the torch.distributed operations that are plumbing."""
        self._plumbing, self._is_authored = _PLUMBING | set(transport), is_authored
        self.around_call: Callable[[], AbstractContextManager[None]] = nullcontext
        self.computed_constants = False
        self._indices: dict[int, Tensor] = {}
        self.allocations: list[Guarded] = []
        self.worked_after_returning = False
        self._trace: Trace | None = None
        self._launches_run = True
        self._thread = threading.local()
        self._constants: dict[int, Tensor] = {}
        """By storage: tensors of this call that owe nothing to its inputs. Arithmetic on them is plumbing."""
        self._fallback_stack: tuple[str, ...] = ()
        self._announced: set[tuple[str, ...]] = set()

    @contextmanager
    def call(self, *, launch: bool = True, indices: Iterable[Tensor] = (), profiled: bool = True) -> Iterator[Trace]:
        """Arithmetic on `indices`, such as lengths and offsets, is plumbing. No profiler runs in a capture."""
        trace = Trace()
        self._indices = {tensor.untyped_storage().data_ptr(): tensor for tensor in indices}
        self.allocations, self._constants, self._launches_run = [], dict(self._indices), launch
        self.computed_constants = False

        def on_warning(message: object, category: object, filename: str, *rest: object) -> None:
            # Torch's and NumPy's own warnings announce nothing.
            caller = next(f for f in reversed(traceback.extract_stack()[:-1]) if not f.filename.endswith("warnings.py"))
            is_own = self._is_authored(caller.filename) and "warn" in (caller.line or "")
            trace.announced |= is_own and self.is_recording

        with warnings.catch_warnings(action="always"), self.operations():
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

    def operations(self) -> TorchDispatchMode:
        """While entered, torch's operations on this thread report here."""
        return _Operations(self)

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
        """Wraps a launch, and says whether to let it run."""
        trace = self._trace if self.is_recording else None
        if trace and is_authored:
            trace.launches.append(name)
            self._constants = dict(self._indices)  # The kernel may write to any of the others.
        elif trace:
            self.library_call(name)
        with self.paused():
            yield self._launches_run or not (trace and is_authored)
        if self._trace is None and threading.current_thread() is not threading.main_thread():
            self.worked_after_returning = True

    def library_call(self, name: str) -> None:
        if self._trace is None or not self.is_recording:
            return
        if not self._trace.library_calls:
            frames = source.authored(traceback.extract_stack())
            self._fallback_stack = tuple(map(source.locate, frames))
            self._trace.library_site = self._fallback_stack[-1] if frames else ""
        if len(self._trace.library_calls) < 50:
            self._trace.library_calls.append(name)

    def is_constant(self, tensor: Tensor) -> bool:
        return not tensor.numel() or tensor.untyped_storage().data_ptr() in self._constants

    def operate(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = operation.overloadpacket.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        from_constants = name in _ALLOCATIONS or all(map(self.is_constant, tensors))
        if name == "lift_fresh":  # torch.tensor([...]), made from Python numbers.
            from_constants = True
        is_view = operation.is_view or torch.Tag.inplace_view in operation.tags
        if not (is_view or name in self._plumbing):
            self.computed_constants |= from_constants
            if not from_constants:
                self.library_call(f"torch's {name}")
        result = operation(*args, **kwargs)
        if name in ("_to_copy", "copy_") and not from_constants and _is_fp8(result) and not all(map(_is_fp8, tensors)):
            self.library_call("torch's cast to FP8")
        if isinstance(result, Tensor) and result.numel():
            if name in _ALLOCATIONS | _COPIES and "out" not in kwargs:
                result, memory = rehouse(result, keep=name not in _UNINITIALISED)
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


class _Operations(TorchDispatchMode):
    def __init__(self, watch: Tracer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._tracer = watch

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
        return self._tracer.operate(func, args, kwargs)
