"""Runs a control in the supervisor's own process, with the same observer and tracer as a submission."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from kernels.contract import Kernel
from kernels.envelope import Envelope
from runner.child.observer import ObservedCall
from runner.child.stretched import StretchingObserver
from runner.child.tracer import Tracer
from runner.correctness.oracle import Oracle
from runner.sandbox.messages import Call

Launch = Callable[[Kernel], Kernel]
"""Makes PyTorch code count as the author's own launch. The code returns None while launches are held back."""
Wrapper = Callable[[Launch], Kernel]


class InProcessExecutor:
    def __init__(self, wrapper: Wrapper, oracle: Oracle, envelope: Envelope) -> None:
        self._oracle = oracle
        self._tracer = Tracer(oracle.spec, is_authored=lambda filename: True)
        self._observer = StretchingObserver(wrapper(self._launch), oracle.spec, envelope, oracle.device, self._tracer)

    def run_case(self, method: str, call: Call, tensors: Mapping[str, Tensor], **options: Any) -> ObservedCall:
        if method == "sample":
            return self._observer.sample(**options)
        observed: ObservedCall = getattr(self._observer, method)(call, self._oracle.inputs(call.case), **options)
        return observed

    def _launch(self, kernel: Kernel) -> Kernel:
        def launched(*args: Any) -> Any:
            with self._tracer.launch("a control", is_authored=True) as runs, _disable_current_modes():
                return kernel(*args) if runs else None

        return launched
