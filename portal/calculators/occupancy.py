"""Counts the blocks of a kernel that one SM holds. NVIDIA's allocation units are those of `cuda_occupancy.h`."""

from dataclasses import dataclass
from math import ceil

from kernels.gpus import Gpu

_PARTITIONS = 4
"""A warp takes all its registers from one quarter of the register file."""
_REGISTER_UNIT = 8
_MOST_BLOCKS = {"ada": 24}


@dataclass(frozen=True)
class Occupancy:
    registers: int
    """The registers that are allocated to a thread."""
    spilled: int
    shared_bytes: int
    """The shared memory that is allocated to a block."""
    blocks_by: dict[str, int]
    """The blocks that each resource allows."""
    block_warps: int
    most_warps: int

    @property
    def blocks(self) -> int:
        return min(self.blocks_by.values())

    @property
    def limits(self) -> list[str]:
        return [resource for resource, blocks in self.blocks_by.items() if blocks == self.blocks]

    @property
    def warps(self) -> int:
        return self.blocks * self.block_warps

    @property
    def fraction(self) -> float:
        return self.warps / self.most_warps


def occupancy(gpu: Gpu, threads: int, registers: int, shared_kib: float) -> Occupancy:
    """Compute a kernel's occupancy.

    A compiler that knows the block's size spills the registers that would keep the block from fitting.
    """
    warps, most_warps = ceil(threads / gpu.warp_size), gpu.max_threads_per_sm // gpu.warp_size
    per_lane = gpu.registers_per_sm // _PARTITIONS // gpu.warp_size
    most_that_fit = per_lane // ceil(warps / _PARTITIONS) // _REGISTER_UNIT * _REGISTER_UNIT
    kept = min(registers, gpu.max_registers_per_thread, most_that_fit)
    allocated = ceil(kept / _REGISTER_UNIT) * _REGISTER_UNIT

    # The driver reserves for each block the shared memory that a block cannot ask for.
    reserved = gpu.shared_kib_per_sm - gpu.shared_kib_per_block
    unit = 512 if gpu.family == "cdna3" else 128
    shared = ceil((shared_kib + reserved) * 1024 / unit) * unit

    blocks_by = {"registers": per_lane // allocated * _PARTITIONS // warps}
    if shared:
        blocks_by["shared memory"] = int(gpu.shared_kib_per_sm * 1024 // shared)
    blocks_by |= {"threads": most_warps // warps, "block slots": _MOST_BLOCKS.get(gpu.family, 32)}
    return Occupancy(allocated, registers - kept, shared, blocks_by, warps, most_warps)
