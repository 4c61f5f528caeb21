"""Compares the roofline floor of several kernels with that of one fused kernel, which may have fewer warps."""

from dataclasses import dataclass
from functools import cached_property

from portal.calculators.ceiling import Ceiling
from portal.calculators.occupancy import Occupancy, occupancy
from portal.calculators.roofline import Roofs


@dataclass(frozen=True)
class Fusion:
    roofs: Roofs
    kernels: int
    bytes_before: float
    bytes_after: float
    flops: float
    threads: int
    registers: int
    shared_kib: float
    blocks: int
    saturation: float
    """The occupancy that reaches the full bandwidth. Below it, bandwidth falls in proportion."""
    calls: int
    step_seconds: float
    margin: float

    @cached_property
    def occupancy(self) -> Occupancy:
        return occupancy(self.roofs.gpu, self.threads, self.registers, self.shared_kib)

    @property
    def spill_bytes(self) -> int:
        """The traffic of register spills: each spilled register is stored once and loaded once."""
        return 2 * 4 * self.occupancy.spilled * self.threads * self.blocks

    @property
    def efficiency(self) -> float:
        return min(1, self.occupancy.fraction / self.saturation)

    @property
    def before(self) -> float:
        """The floor of the unfused kernels in seconds, if they share the work evenly."""
        return self.kernels * self.roofs.roofline.floor(self.bytes_before / self.kernels, self.flops / self.kernels)[0]

    @property
    def after(self) -> float:
        """The floor of the fused kernel in seconds. Its block must fit on an SM."""
        return self.roofs.roofline.floor((self.bytes_after + self.spill_bytes) / self.efficiency, self.flops)[0]

    @property
    def pays(self) -> bool:
        return self.after < self.before * (1 - 1e-9)

    @property
    def bytes_removed(self) -> float:
        return self.bytes_before - self.bytes_after

    @property
    def break_even(self) -> float | None:
        """The occupancy below which the fused kernel is the slower, or None if it always is."""
        efficiency = (self.bytes_after + self.spill_bytes) / self.roofs.roofline.bytes_per_second / self.before
        return efficiency * self.saturation if efficiency <= 1 else None

    @property
    def share(self) -> float:
        return self.calls * self.before / self.step_seconds

    @property
    def ceiling(self) -> Ceiling:
        return Ceiling(self.share, self.before / self.after, self.margin)

    @property
    def fits_l2(self) -> bool:
        return self.bytes_before <= self.roofs.gpu.l2_mib * 2**20
