"""Keeps a trace's events as packed spans while the file streams past. They may come in any order."""

from array import array
from dataclasses import dataclass, field

from runner.profiles import limits
from runner.profiles.spans import pack


@dataclass(frozen=True)
class GpuEvents:
    kernels: bytearray = field(default_factory=bytearray)
    """A kernel's label is the number of its name, and its key is its correlation id, or 0."""
    streams: "array[int]" = field(default_factory=lambda: array("H"))
    """This holds each kernel's stream, or 0 where the profile does not say."""
    transfers: bytearray = field(default_factory=bytearray)
    """A transfer's key is its correlation id, or 0."""
    steps: bytearray = field(default_factory=bytearray)
    """A step's label is its kind."""


class Recording:
    def __init__(self) -> None:
        self.names = limits.IdTable("different kernel names", limits.MAX_NAMES)
        self.threads = limits.IdTable("threads", limits.MAX_THREADS)
        self.gpus: dict[str, GpuEvents] = {}
        self.launches = bytearray()  # The label is the thread, and the key the correlation id.
        # In the following, the key is the thread, and each comment names the label.
        self.steps = bytearray()  # The kind of step.
        self.host = bytearray()  # The host part.
        self.scopes = bytearray()  # The operator.
        self.cpu_ops = bytearray()  # The name.
        self.cpu_kernels = bytearray()  # The name.
        self.is_from_headroom = False
        self.profiler_steps = 0
        self._events = 0
        self._origin: float | None = None

    def name(self, name: str) -> int:
        return self.names[name[: limits.MAX_NAME_CHARACTERS]]

    def gpu(self, device: str) -> GpuEvents:
        if device not in self.gpus:
            if len(self.gpus) == limits.MAX_THREADS:
                raise limits.too_many("devices", limits.MAX_THREADS)
            self.gpus[device] = GpuEvents()
        return self.gpus[device]

    def add_kernel(self, gpu: GpuEvents, start: float, duration: float, name: str, stream: str, key: int = 0) -> None:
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
