"""Detects a submission that replaces a clock or a comparison function.

The supervisor times and compares in its own process, so this would gain nothing. It is rejected all the same.
"""

from pkgutil import resolve_name

_PROTECTED = (
    "time:perf_counter", "time:perf_counter_ns", "time:monotonic", "time:time",
    "torch:allclose", "torch:isclose", "torch:equal", "torch:Tensor.allclose", "torch:Tensor.equal",
    "torch.testing:assert_close",
    "torch.cuda:synchronize", "torch.cuda:Event", "torch.cuda:Event.elapsed_time", "torch.cuda:CUDAGraph.replay",
)  # fmt: skip
TRITON_TIMERS = ("triton.testing:do_bench", "triton.testing:do_bench_cudagraph")


class TamperingError(Exception):
    pass


class TamperCheck:
    """Remembers the protected functions as they are now, so that `check` can tell if one was replaced."""

    def __init__(self, *more: str) -> None:
        self._originals = {name: resolve_name(name) for name in (*_PROTECTED, *more)}

    def check(self) -> None:
        for name, original in self._originals.items():
            if resolve_name(name) is not original:
                raise TamperingError(f"the submission replaced {name.replace(':', '.')}")
