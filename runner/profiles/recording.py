"""What is kept of a trace while it streams past. Events may come in any order."""

from array import array
from dataclasses import dataclass, field

from runner.profiles import limits
from runner.profiles.spans import pack


@dataclass(frozen=True)
class Gpu:
    kernels: bytearray = field(default_factory=bytearray)
    """Label: the name. Key: the correlation id, or 0."""
    streams: "array[int]" = field(default_factory=lambda: array("H"))
    """Each kernel's, or 0 where the profile does not say."""
    transfers: bytearray = field(default_factory=bytearray)
    """Key: the correlation id, or 0."""
    steps: bytearray = field(default_factory=bytearray)
    """Label: the kind of step."""


class Recording:
    def __init__(self) -> None:
        self.names = limits.Numbering("different kernel names", limits.MAX_NAMES)
        self.threads = limits.Numbering("threads", limits.MAX_THREADS)
        self.gpus: dict[str, Gpu] = {}
        self.launches = bytearray()  # Label: the thread. Key: the correlation id.
        # The key of these is the thread.
        self.steps = bytearray()  # Label: the kind of step.
        self.host = bytearray()  # Label: the host part.
        self.scopes = bytearray()  # Label: the operator.
        self.cpu_ops = bytearray()  # Label: the name.
        self.cpu_kernels = bytearray()  # Label: the name.
        self.marks_its_own_parts = False
        self.profiler_steps = 0
        self._events = 0
        self._origin: float | None = None

    def name(self, name: str) -> int:
        return self.names[name[: limits.MAX_NAME_CHARACTERS]]

    def gpu(self, device: str) -> Gpu:
        if device not in self.gpus:
            if len(self.gpus) == limits.MAX_THREADS:
                raise limits.too_many("devices", limits.MAX_THREADS)
            self.gpus[device] = Gpu()
        return self.gpus[device]

    def add_kernel(self, gpu: Gpu, start: float, duration: float, name: str, stream: str, key: int = 0) -> None:
        self.add(gpu.kernels, start, duration, self.name(name), key)
        gpu.streams.append(int(stream) % 0xFFFF + 1 if stream.isdecimal() and len(stream) < 20 else 0)

    def add(self, spans: bytearray, start: float, duration: float, label: int = 0, key: int = 0) -> None:
        self._events += 1
        if self._events > limits.MAX_EVENTS:
            raise limits.too_many("events", limits.MAX_EVENTS)
        # On a clock that counts from 1970, a float has no digits left for a short kernel's duration.
        if self._origin is None:
            self._origin = start
        start -= self._origin
        spans += pack(start, start + duration, label, key)
