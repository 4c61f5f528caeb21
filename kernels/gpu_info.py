"""A GPU as its runner describes it, and the `Hardware` that a target asks for in order to be timed on it."""

import hashlib
import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from kernels.targets import HARDWARE, KNOWN_GPUS, START_NOISE, Hardware, architectures_of

_BRANDS = re.compile(r"\b(nvidia|geforce|tesla)\b ?", re.IGNORECASE)
_MAX_KIND = 32
_LEAST_MEMORY = 0.9
"""A GPU with less than this share of a known model's memory is a slice of it, or another model."""
_ABOVE_MEASURED_BANDWIDTH, _ABOVE_MEASURED_FLOPS = 1.5, 4
"""These factors turn measured rates into upper bounds. A power cap can halve FLOP/s, and so can summing in float32."""

Rate = Annotated[float, Field(gt=0, le=1e20)]


class Measurement(BaseModel):
    model_config = ConfigDict(frozen=True)

    bytes_per_second: Rate
    flops_per_second: Rate
    """The rate of a large 16-bit matrix product."""
    cache_bytes: int = Field(ge=0, le=2**40)


class GpuInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str = Field(pattern=r"^[ -~]{1,100}$")
    """The name that nvidia-smi prints."""
    architecture: str = Field(pattern=r"^sm_[0-9]{2,3}$")
    memory_bytes: int = Field(gt=0, le=2**50)
    measured: Measurement | None = None

    @property
    def label(self) -> str:
        return _BRANDS.sub("", self.name).strip() or self.name

    @property
    def kind(self) -> str:
        """The kind of a known GPU, or else one made from the name. Whole words must match, so a GH200 is no H200."""
        words = re.findall(r"[a-z0-9]+", self.label.lower())
        for known in KNOWN_GPUS.values():
            is_named = set(known.kind.split("-")) <= set(words) and "mig" not in words
            is_whole = self.memory_bytes >= _LEAST_MEMORY * known.memory_bytes
            if is_named and is_whole and self.architecture in known.architectures:
                return known.kind
        kind = "-".join(words) or "gpu"
        if kind in (*HARDWARE, "gpu"):
            kind += f"-{self.memory_bytes >> 30}gib"
        if len(kind) > _MAX_KIND:
            kind = f"{kind[: _MAX_KIND - 7]}-{hashlib.sha256(kind.encode()).hexdigest()[:6]}"
        return kind

    @property
    def hardware(self) -> Hardware | None:
        """None for an unknown GPU that was not measured, because impossible timings on it could not be detected."""
        if self.kind in KNOWN_GPUS or not self.measured:
            return KNOWN_GPUS.get(self.kind)
        return Hardware(
            self.kind,
            self.label,
            architectures_of(self.architecture),
            peak_bandwidth=self.measured.bytes_per_second * _ABOVE_MEASURED_BANDWIDTH,
            peak_flops=self.measured.flops_per_second * _ABOVE_MEASURED_FLOPS,
            cache_bytes=self.measured.cache_bytes,
            memory_bytes=self.memory_bytes,
            start_noise=START_NOISE,
        )
