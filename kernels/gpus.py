"""Loads `gpus.yaml`: each GPU's published limits, and what we measured on it."""

from functools import cache
from pathlib import Path

import yaml
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

_ABOVE_THE_SHEET = 1.15


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Sheet(_Entry):
    title: str
    url: str


class Measured(_Entry):
    device: str
    bandwidth_gb_s: PositiveFloat
    tflops: dict[str, PositiveFloat]
    launch_us: PositiveFloat


class Bounds(_Entry):
    """What no card of a kind exceeds. A timing that beats these did not do the work."""

    bandwidth_gb_s: PositiveFloat
    tflops: PositiveFloat
    """Of dense 16-bit products."""
    l2_mib: PositiveFloat


class Gpu(_Entry):
    name: str
    kind: str = ""
    """As targets name it. Empty for a card that no runner can use."""
    architecture: str
    family: str
    memory_gb: PositiveFloat
    bandwidth_gb_s: PositiveFloat
    tflops: dict[str, PositiveFloat]
    """Dense, by dtype."""
    sms: PositiveInt
    l2_mib: PositiveFloat
    shared_kib_per_sm: PositiveInt
    shared_kib_per_block: PositiveInt
    registers_per_sm: PositiveInt
    max_registers_per_thread: PositiveInt
    max_threads_per_sm: PositiveInt
    warp_size: PositiveInt
    source: Sheet
    bounds: Bounds | None = None
    measured: Measured | None = None

    @property
    def upper_bounds(self) -> Bounds:
        """Unless they are given, the data sheet's, with room for clocks above those that it assumes."""
        bandwidth, tflops = self.bandwidth_gb_s * _ABOVE_THE_SHEET, self.tflops["float16"] * _ABOVE_THE_SHEET
        return self.bounds or Bounds(bandwidth_gb_s=bandwidth, tflops=tflops, l2_mib=self.l2_mib)


@cache
def gpus() -> dict[str, Gpu]:
    """By key, in the file's order."""
    entries = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    return {key: Gpu(**entry) for key, entry in entries.items()}
