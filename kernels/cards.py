"""A card as its runner describes it, and the hardware that a target asks for to be timed on it."""

import hashlib
import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from kernels.targets import HARDWARE, KNOWN_CARDS, START_NOISE, Hardware, architectures_of

_BRANDS = re.compile(r"\b(nvidia|geforce|tesla)\b ?", re.IGNORECASE)
_MAX_KIND = 32
_LEAST_MEMORY = 0.9
"""Of a known card's. One that has less is a slice of that card, or another model."""
_ABOVE_MEASURED_BANDWIDTH, _ABOVE_MEASURED_FLOPS = 1.5, 4
"""From what was measured to what cannot be beaten. A power cap halves a long product, and so does float32's sum."""

Rate = Annotated[float, Field(gt=0, le=1e20)]


class Measurement(BaseModel):
    model_config = ConfigDict(frozen=True)

    bytes_per_second: Rate
    flops_per_second: Rate
    """Of a large 16-bit product."""
    cache_bytes: int = Field(ge=0, le=2**40)


class Card(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str = Field(pattern=r"^[ -~]{1,100}$")
    """As nvidia-smi gives it."""
    architecture: str = Field(pattern=r"^sm_[0-9]{2,3}$")
    memory_bytes: int = Field(gt=0, le=2**50)
    measured: Measurement | None = None

    @property
    def label(self) -> str:
        return _BRANDS.sub("", self.name).strip() or self.name

    @property
    def kind(self) -> str:
        """A known card's, or else one made from its name. Whole words count, so a GH200 is no H200."""
        words = re.findall(r"[a-z0-9]+", self.label.lower())
        for known in KNOWN_CARDS.values():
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
        """None for an unknown card that was not measured: nothing would say which timings on it are impossible."""
        if self.kind in KNOWN_CARDS or not self.measured:
            return KNOWN_CARDS.get(self.kind)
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
