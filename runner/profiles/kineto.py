"""Reads the Chrome-format traces that torch.profiler exports, and so vLLM's and SGLang's profilers too."""

import json
import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import ijson

from runner.profiles import engines, limits, naming, timeline
from runner.profiles.limits import ProfileError
from runner.profiles.recording import Recording
from runner.profiles.source import Source
from runner.results.breakdown import Part, StepBreakdown

_TRANSFERS = {"gpu_memcpy", "gpu_memset", "memcpy", "memset"}
_LAUNCHES = {"cuda_runtime", "cuda_driver", "runtime"}
_CPU_OPS = {"cpu_op", "operator"}
_HOST = {"user_annotation", "python_function", *_CPU_OPS}
_KEPT = {"kernel", "gpu_user_annotation", *_TRANSFERS, *_LAUNCHES, *_HOST}

_DEVICES = re.compile(r'"deviceProperties"\s*:\s*')
_CHUNKS_SEARCHED_FOR_DEVICES = 8


def is_trace(head: str) -> bool:
    """Tell from its start whether a file is JSON. A log line above a table may begin with a bracket too."""
    return bool(re.match(r"\s*(\{|\[\s*[{\]])", head))


def read(source: Source) -> StepBreakdown:
    recording, feed, number = Recording(), _JsonInput(source.chunks()), 0
    prefix = "item" if source.head.lstrip().startswith("[") else "traceEvents.item"
    try:
        for number, event in enumerate(ijson.items(feed, prefix, use_float=True), 1):
            feed.characters = feed.nesting = 0
            try:
                if event.get("ph") == "X":
                    _record(recording, event)
            except (AttributeError, KeyError, TypeError, ValueError):
                raise ProfileError(
                    f"Event {number:,} needs a name, a time `ts` and a duration `dur` of 0 or more."
                ) from None
    except (ijson.JSONError, UnicodeDecodeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        if "premature EOF" in reason:
            raise ProfileError(f"The JSON is cut short after {number:,} events. Copy or export it again.") from None
        raise ProfileError(f"This is not a trace in valid JSON: {reason}, after {number:,} events.") from None
    if not number:
        raise ProfileError("This JSON has no `traceEvents`. Export a trace with torch.profiler's export_chrome_trace.")
    return timeline.breakdown("kineto", recording, _device_names("".join([*feed.first, *feed.last])))


class _JsonInput:
    """The file object that ijson reads. It keeps both ends, where devices are listed, as a second parser is slow."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self.first: list[str] = []
        self.last: deque[str] = deque(maxlen=_CHUNKS_SEARCHED_FOR_DEVICES)
        self.characters = self.nesting = 0  # Both are counted since the last event.

    def read(self, size: int) -> bytes:
        chunk = next(self._chunks, "") if size else ""
        (self.first if len(self.first) < _CHUNKS_SEARCHED_FOR_DEVICES else self.last).append(chunk)
        self.characters += len(chunk)
        if self.characters > limits.MAX_STRETCH_CHARACTERS:
            raise ProfileError(f"{limits.MAX_STRETCH_CHARACTERS >> 20} MiB of this JSON hold no trace event.")
        # ijson's memory grows with the square of the nesting.
        self.nesting += chunk.count("[") + chunk.count("{") - chunk.count("]") - chunk.count("}")
        if self.nesting > limits.MAX_NESTING:
            raise ProfileError("This JSON is nested too deeply to be a trace.")
        return chunk.encode()


def _device_names(text: str) -> dict[str, str]:
    try:
        found = _DEVICES.search(text)
        listed = json.JSONDecoder().raw_decode(text, found.end())[0] if found else []
        return {str(device["id"]): str(device["name"]) for device in listed}
    except (KeyError, TypeError, ValueError):
        return {}


def _record(recording: Recording, event: dict[str, Any]) -> None:
    category = str(event.get("cat")).lower()
    if category not in _KEPT:
        return
    name = event["name"][: limits.MAX_NAME_CHARACTERS]
    if category == "python_function" and not any(_classify(name)):
        return
    start, duration = float(event["ts"]), float(event["dur"])
    if not (isinstance(name, str) and abs(start) < limits.MAX_MICROSECONDS and duration < limits.MAX_MICROSECONDS):
        raise ValueError
    if duration < 0:
        if category == "kernel":
            raise ValueError
        return  # It was still open when the profiler stopped.
    if category in _HOST:
        _record_host(recording, category, name, start, duration, recording.threads[event.get("pid"), event.get("tid")])
        return
    arguments = event.get("args") or {}
    correlation = int(arguments.get("correlation") or 0) % 2**32
    if category in _LAUNCHES:
        if correlation:
            thread = recording.threads[event.get("pid"), event.get("tid")]
            recording.add(recording.launches, start, duration, thread, correlation)
        return
    gpu = recording.gpu(str(arguments.get("device", event.get("pid"))))
    if category == "kernel":
        recording.add_kernel(gpu, start, duration, name, str(arguments.get("stream")), correlation)
    elif category in _TRANSFERS:
        recording.add(gpu.transfers, start, duration, 0, correlation)
    elif step := engines.step(name):
        recording.add(gpu.steps, start, duration, engines.STEPS.index(step))


def _record_host(recording: Recording, category: str, name: str, start: float, duration: float, thread: int) -> None:
    part, step, operator = _classify(name)
    if part:
        recording.add(recording.host, start, duration, engines.HOST_PARTS.index(part), thread)
        recording.is_from_headroom |= name == part
    if step:
        recording.add(recording.steps, start, duration, engines.STEPS.index(step), thread)
    if operator:
        recording.add(recording.scopes, start, duration, naming.LABELS.index(operator), thread)
    if name.startswith("ProfilerStep#"):
        recording.profiler_steps += 1
    elif name.startswith("kernel:"):
        recording.add(recording.cpu_kernels, start, duration, recording.name(name.removeprefix("kernel:")), thread)
    elif category in _CPU_OPS and not (recording.gpus or part or step):
        recording.add(recording.cpu_ops, start, duration, recording.name(name), thread)


@lru_cache(2**14)
def _classify(name: str) -> tuple[Part | None, engines.Step | None, str | None]:
    return engines.host_part(name), engines.step(name), naming.of_scope(name)
