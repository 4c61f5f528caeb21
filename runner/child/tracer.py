"""Traces a kernel's Python code during a call: its launches, its library calls and its warnings.

Library code may move the operator's data, but may not compute on it. On bookkeeping it may do anything. What it may do
is called plumbing here, and the rest is a library call. `data_flow` tells data from bookkeeping.
"""

import re
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from kernels.spec import Spec
from runner.child import source
from runner.child.data_flow import DataFlow
from runner.child.memory import GuardedBuffer, move_to_guarded
from runner.export.runtime.native.namespaces import PREFIX
from runner.sandbox.messages import Trace

_UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_ALLOCATIONS = _UNINITIALISED | {
    "zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones", "full", "full_like", "new_full",
}  # fmt: skip
_FILLS = {"fill_", "zero_"}
_COPIES = {"clone", "_to_copy", "cat", "stack", "constant_pad_nd", "repeat", "flip", "roll"}
_MOVES = _COPIES | _FILLS | {"copy_", "resize_"}
_INDEXED_MOVES = {
    "index", "index_select", "gather", "take", "embedding", "index_put", "_index_put_impl", "index_copy", "scatter",
    "where", "masked_fill", "index_fill",
}  # fmt: skip
"""These only move data too, unless they accumulate, or data decides what goes where."""
_STEERING = ("indices", "index", "condition", "mask")
_NO_VALUES = {"set_", "_unsafe_view", "record_stream", "is_pinned", "is_same_size"}


class Tracer:
    def __init__(
        self, spec: Spec, is_authored: Callable[[str], bool] = source.is_authored, *, is_hooked: bool = True
    ) -> None:
        """Turn `is_hooked` off where no launch is reported. A launch on bookkeeping then looks like any other."""
        self._spec, self._is_authored, self._is_hooked = spec, is_authored, is_hooked
        self._moves = _MOVES | set(spec.transport)
        # Where the operator has no arithmetic, a gather or a scatter may be all of its work.
        has_arithmetic = spec.flops({dim: axis.largest for dim, axis in spec.axes.items()}) > 0
        self._indexed_moves = _INDEXED_MOVES if has_arithmetic else set()
        self.around_call: Callable[[], AbstractContextManager[None]] = nullcontext
        self.around_operation: Callable[[], AbstractContextManager[Any]] = nullcontext
        """Encloses each operation that the tracer has judged, and those that it runs for itself."""
        self.allocations: list[GuardedBuffer] = []
        self.worked_after_returning = False
        self._trace: Trace | None = None
        self._flow = DataFlow(spec, {})
        self._launches_run = True
        self._thread = threading.local()
        self._fallback_stack: tuple[str, ...] = ()
        self._announced: set[tuple[str, ...]] = set()

    @contextmanager
    def call(self, arguments: Mapping[str, Tensor], *, launch: bool = True, profiled: bool = True) -> Iterator[Trace]:
        """Trace the `with` block as one call. Without `launch`, the author's launches are recorded but not run.

        Turn `profiled` off while a graph is captured, since no profiler can run then.
        """
        trace = Trace()
        self.allocations, self._launches_run = [], launch
        self._flow = DataFlow(self._spec, arguments, trusts_integers=not self._is_hooked)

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
                self._trace, self._flow = None, DataFlow(self._spec, {})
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
    def launch(self, name: str, *, is_authored: bool, arguments: object = ()) -> Iterator[bool]:
        """Record the `with` block as a launch, and yield whether the launch should really run.

        A launch whose `arguments` show no tensor is taken to have been given data.
        """
        trace = self._trace if self.is_recording else None
        tensors = _tensors_in(arguments) if trace else []
        with self.paused():
            with_data = not tensors or bool(self._flow.source(tensors))
        if trace and is_authored:
            trace.launches.append(name)
        elif with_data:
            self.record_library_call(name)
        with self.paused():
            yield self._launches_run or not (trace and is_authored)
            if trace:
                self._flow.launched(tensors, with_data=with_data)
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

    def export(self, tensor: Tensor) -> str:
        """Note that code outside torch is given a tensor, and name the data in it. Return "" if it holds none."""
        if not self.is_recording:
            return ""
        with self.paused(), self.around_operation():
            data = self._flow.source([tensor])
        self._flow.exported = self._flow.exported or data
        return data

    def run_operation(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Run a torch operation. Record it unless it is plumbing, and put guard bands round what it allocates."""
        name, tensors = operation.overloadpacket.__name__, _tensors_in((args, kwargs))
        if name == "lift_fresh":  # A tensor that was made from Python's or NumPy's numbers.
            self._flow.mark(args[0], self._flow.exported if args[0].dim() else "")
        if operation.is_view or torch.Tag.inplace_view in operation.tags or name in _NO_VALUES:
            return operation(*args, **kwargs)
        if operation.namespace == "c10d":  # Other ranks' data arrives in its arguments.
            for tensor in tensors:
                self._flow.mark(tensor, "the ranks' data")
        data = "" if name in _ALLOCATIONS else self._flow.source(tensors)
        if data and not (name in self._moves or self._is_indexed_move(operation, args, kwargs)):
            self.record_library_call(f"torch's {name} on {data}")
        result = operation(*args, **kwargs)
        if data and name in ("_to_copy", "copy_") and _is_fp8(result) and not all(map(_is_fp8, tensors)):
            self.record_library_call(f"torch's cast to FP8 of {data}")
        if name in _ALLOCATIONS | _COPIES and result.numel() and "out" not in kwargs:
            result, memory = move_to_guarded(result, keep=name not in _UNINITIALISED)
            self.allocations.append(memory)
        for each in _tensors_in(result):
            self._flow.mark(each, data, is_blank=name in _ALLOCATIONS or (name in _FILLS and self._flow.is_blank(each)))
        return result

    def _is_indexed_move(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        named = dict(zip((each.name for each in operation._schema.arguments), args, strict=False)) | kwargs
        return (
            operation.overloadpacket.__name__.removesuffix("_") in self._indexed_moves
            and not (named.get("accumulate") or named.get("reduce"))
            and not self._flow.source(_tensors_in([named.get(name) for name in _STEERING]))
        )


def _tensors_in(values: object) -> list[Tensor]:
    """Find the tensors in nested arguments. Triton's descriptors and wrappers hold theirs as `base`."""
    leaves = (leaf if isinstance(leaf, Tensor) else getattr(leaf, "base", None) for leaf in tree_leaves(values))
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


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
        if _has_kernel(func, DispatchKey.CompositeImplicitAutograd):
            # Only in inference mode, as in vLLM, does such an operation get here before it is taken apart.
            with self:
                return func._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        if _is_wrapper(func):
            is_for_gpu = _has_kernel(func, DispatchKey.CUDA) and not _has_kernel(func, DispatchKey.CPU)
            on_gpu = is_for_gpu or any(tensor.is_cuda for tensor in _tensors_in((args, kwargs)))
            with self:
                keys = torch._C.DispatchKeySet(DispatchKey.CUDA if on_gpu else DispatchKey.CPU)
                return func.redispatch(keys, *args, **kwargs)
        with self._tracer.around_operation():
            return self._tracer.run_operation(func, args, kwargs)


def _has_kernel(operation: Any, key: DispatchKey) -> bool:
    name = operation.name()
    return torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)


@cache
def _is_wrapper(operation: Any) -> bool:
    """Return whether an operator was registered in Python or by the author's C++, so that its inside is what counts."""
    if operation.namespace == "aten":
        return False
    return getattr(operation, "_defined_in_python", False) or is_from_authors_cpp(operation.name())


@cache
def is_from_authors_cpp(operator: str) -> bool:
    """Return whether C++ that was built from the submission registered the operator of this full name."""
    files = re.findall(r"registered at (/\S+):\d+", torch._C._dispatch_dump(operator))
    return any(source.is_built_here(file) or PREFIX.match(file, 1) for file in files)
