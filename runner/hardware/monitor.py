"""Monitors the GPU's clocks, throttling and other processes while something is timed."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import pynvml
import torch

from runner.hardware import gpus
from runner.results.evidence import Table
from runner.system.errors import InfrastructureError
from runner.system.lifetime import process_tree

_POLL_SECONDS = 0.5
_POWER_CAP = 0x4
"""Large matrix products reach it on a healthy GPU, with or without the kernel."""
_SLOWDOWNS = {0x8: "a hardware slowdown", 0x20: "heat", 0x40: "heat, in hardware", 0x80: "the power brake"}


@dataclass(frozen=True)
class Reading:
    sm_mhz: int
    memory_mhz: int
    celsius: int
    reasons: int
    """NVML's bits for why the clock is held down."""
    processes: frozenset[int]


@dataclass
class GpuLog:
    readings: list[Reading] = field(default_factory=list)
    others: int = 0
    """The largest number of other programs' processes that were on the GPU at once."""

    def count_others(self, ours: set[int], expected: int) -> None:
        """Count other programs' processes. In a container NVML gives the host's ids, so only totals can be compared."""
        seen = [each.processes for each in self.readings]
        self.others = max([0, *(len(each - ours) if each & ours else len(each) - expected for each in seen)])

    def check(self) -> None:
        if self.others:
            raise InfrastructureError(
                f"{self.others} other process{'es' * (self.others > 1)} used the GPU during the timing."
            )
        for bit, cause in _SLOWDOWNS.items():
            if any(each.reasons & bit for each in self.readings):
                raise InfrastructureError(f"The GPU was throttled by {cause} during the timing.")

    @property
    def samples(self) -> dict[str, list[float]]:
        fields = {"SM clock, MHz": "sm_mhz", "memory clock, MHz": "memory_mhz", "GPU temperature, °C": "celsius"}
        return {name: [getattr(each, key) for each in self.readings] for name, key in fields.items() if self.readings}

    @property
    def tables(self) -> list[Table]:
        rows = [[name, f"{median(each):,.0f} ({min(each):,} to {max(each):,})"] for name, each in self.samples.items()]
        if not rows:
            return []
        capped = sum(bool(each.reasons & _POWER_CAP) for each in self.readings)
        rows += [["Readings at the power cap", f"{capped} of {len(self.readings)}"], ["Other processes", "none"]]
        return [Table(title="The GPU meanwhile, never throttled by heat or a brake", columns=["", "Found"], rows=rows)]


@contextmanager
def monitored(device: str, children: int) -> Iterator[GpuLog]:
    """Monitor the block, then raise InfrastructureError if its timings cannot be trusted, either way."""
    log = GpuLog()
    if device != "cuda":
        yield log
        return
    pynvml.nvmlInit()
    handle = pynvml.nvmlDeviceGetHandleByUUID(gpus.mig_instance() or f"GPU-{torch.cuda.get_device_properties(0).uuid}")
    done = threading.Event()

    def poll() -> None:
        while not done.wait(_POLL_SECONDS):
            log.readings.append(_read(handle))

    log.readings.append(_read(handle))
    watcher = threading.Thread(target=poll, daemon=True)
    watcher.start()
    try:
        yield log
    finally:
        done.set()
        watcher.join()
    log.readings.append(_read(handle))
    log.count_others({process.pid for process in process_tree(os.getpid())}, expected=1 + children)
    log.check()


def _read(handle: Any) -> Reading:
    """Read a GPU or a MIG instance, which has processes of its own but the clocks of the whole GPU."""
    whole = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle) if gpus.mig_instance() else handle
    return Reading(
        pynvml.nvmlDeviceGetClockInfo(whole, pynvml.NVML_CLOCK_SM),
        pynvml.nvmlDeviceGetClockInfo(whole, pynvml.NVML_CLOCK_MEM),
        pynvml.nvmlDeviceGetTemperature(whole, pynvml.NVML_TEMPERATURE_GPU),
        pynvml.nvmlDeviceGetCurrentClocksEventReasons(whole),
        frozenset(process.pid for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)),
    )
