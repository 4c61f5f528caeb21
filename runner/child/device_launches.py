"""Records the kernels that the GPU ran through CUPTI, which sees them however they were launched."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch.autograd import profiler

from kernels.languages import Language
from runner.child import authorship
from runner.child.tracer import Tracer

_JUDGED = "judged by the tracer"
_TORCH_MOVE = re.compile(r"Memcpy|Memset|(void )?at::.*(Fill|[Cc]opy|CatArray)")


class DeviceLaunches:
    def __init__(self, tracer: Tracer, language: Language) -> None:
        self._tracer, self._language = tracer, language
        self._authored: set[str] = set()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        """Report to the tracer each kernel that the GPU runs during the `with` block, and that it has not judged."""
        torch.cuda.synchronize()
        with profiler.profile(use_device="cuda", use_kineto=True) as profile:
            yield
            torch.cuda.synchronize()
        for name in unjudged_kernels(profile.kineto_results.events() if profile.kineto_results else []):
            if name not in self._authored and authorship.is_authors_kernel(name, self._language):
                self._authored.add(name)
            with self._tracer.launch(authorship.short_name(name), is_authored=name in self._authored):
                pass

    @staticmethod
    def ignored() -> AbstractContextManager[Any]:
        """Return a context whose torch operations may launch anything, as a sort of ids launches CUB's kernels."""
        return profiler.record_function(_JUDGED)


def unjudged_kernels(events: Sequence[Any]) -> list[str]:
    """Name a profile's kernels, except for fills, copies and those that an `ignored` operation launched."""
    on_host = [event for event in events if event.device_type().name == "CPU"]
    spans = [(event.start_ns(), event.end_ns()) for event in on_host if event.name() == _JUDGED]
    # A kernel is linked to the innermost operator round its launch. The driver's calls are numbered separately.
    judged = {
        event.correlation_id()
        for event in on_host
        if ("::" in event.name() or event.name() == _JUDGED)
        and any(start <= event.start_ns() <= end for start, end in spans)
    }
    return [
        event.name()
        for event in events
        if event.device_type().name == "CUDA"
        and not (
            event.is_user_annotation() or event.linked_correlation_id() in judged or _TORCH_MOVE.match(event.name())
        )
    ]
