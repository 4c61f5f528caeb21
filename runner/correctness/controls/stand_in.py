"""Running a kernel of ours in the supervisor, under the same probe and watch as a submission."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from kernels.contract import Kernel
from kernels.envelope import Envelope
from runner.child.probe import Probe, Seen
from runner.child.watch import Watch
from runner.correctness.oracle import Oracle
from runner.sandbox.wire import Call

Launch = Callable[[Kernel], Kernel]
"""Makes PyTorch code count as the author's own launch. While launches are held back, it returns None."""
Wrapper = Callable[[Launch], Kernel]


class StandIn:
    def __init__(self, wrapper: Wrapper, oracle: Oracle, envelope: Envelope) -> None:
        self._oracle = oracle
        self._watch = Watch(is_authored=lambda filename: True)
        self._probe = Probe(wrapper(self._launch), oracle.spec, envelope, oracle.device, self._watch)

    def probe(self, method: str, call: Call, tensors: Mapping[str, Tensor], **options: Any) -> Seen:
        seen: Seen = getattr(self._probe, method)(call, self._oracle.inputs(call.case), **options)
        return seen

    def _launch(self, kernel: Kernel) -> Kernel:
        def launched(*args: Any) -> Any:
            with self._watch.launch("a control", is_authored=True) as runs, _disable_current_modes():
                return kernel(*args) if runs else None

        return launched
