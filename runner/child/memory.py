"""Allocates tensors with poisoned contents and guard bands, to reveal unwritten and out-of-bounds elements."""

import ctypes
import mmap
import warnings
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.layouts import FAR_BLOCKS, HALVES, blocks_skipped, place
from runner.sandbox.messages import is_large

POISON = 0xFF
"""All ones is a NaN in every float format, so an unwritten or a stray element cannot look right."""
_CANARY = 0xA5
_GUARD_BYTES = 16384
_PAGE = mmap.PAGESIZE
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_SMALL_BYTES = 2**20
"""torch serves requests up to this size from segments of their own, which are twice as large."""


class GuardedBuffer:
    """Holds a poisoned storage between two guard bands, in one allocation."""

    def __init__(self, size: int, device: torch.device | str, guard: int, inside: int = POISON) -> None:
        self._guard = guard
        self.whole = torch.full((size + 2 * _GUARD_BYTES,), guard, dtype=torch.uint8, device=device)
        self.whole[_GUARD_BYTES:-_GUARD_BYTES] = inside
        self._storage = self.whole.untyped_storage()[_GUARD_BYTES : _GUARD_BYTES + size]

    def view(self, like: Tensor, strides: tuple[int, ...], offset: int = 0, shape: Sequence[int] = ()) -> Tensor:
        empty = torch.empty(0, dtype=like.dtype, device=self.whole.device)
        return empty.set_(self._storage, offset, shape or like.shape, strides)

    def is_intact(self) -> bool:
        return bool((torch.cat([self.whole[:_GUARD_BYTES], self.whole[-_GUARD_BYTES:]]) == self._guard).all())

    def checksum(self) -> int:
        """Sum the storage and its guards, whose size must be a multiple of 8 bytes."""
        return int(self.whole.view(torch.int64).sum())


class SparseBuffer:
    """Holds gigabytes of zeros on a CPU at no cost. Only the given spans of bytes take memory, and can be written."""

    def __init__(self, size: int, spans: Sequence[tuple[int, int]]) -> None:
        mapped = mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
        with warnings.catch_warnings(action="ignore"):  # Torch warns that the buffer is read-only.
            whole = torch.frombuffer(mapped, dtype=torch.uint8)
        self._storage = whole.untyped_storage()
        self._pages = [whole[start // _PAGE * _PAGE : -(-(start + length) // _PAGE) * _PAGE] for start, length in spans]
        for pages in self._pages:
            if _mprotect(pages.data_ptr(), len(pages), mmap.PROT_READ | mmap.PROT_WRITE):
                raise MemoryError("out of memory")

    def view(self, like: Tensor, strides: tuple[int, ...], offset: int, shape: Sequence[int]) -> Tensor:
        return torch.empty(0, dtype=like.dtype).set_(self._storage, offset, shape, strides)

    def checksum(self) -> int:
        return sum(int(pages.view(torch.int64).sum()) for pages in self._pages)


def move_to_guarded(tensor: Tensor, *, keep: bool) -> tuple[Tensor, GuardedBuffer]:
    """Replace a newly allocated tensor with one in guarded memory. It is poisoned, unless `keep` copies the values."""
    size = tensor.untyped_storage().nbytes()
    if not keep:
        tensor.untyped_storage().resize_(0)  # A huge tensor may not fit twice.
    memory = GuardedBuffer(size, tensor.device, _CANARY)
    guarded = memory.view(tensor, tensor.stride())
    return guarded.copy_(tensor) if keep else guarded, memory


class GuardedInputs:
    """Lays out a case's inputs with its strides, and with NaN in every gap between and around their elements."""

    def __init__(self, case: Case, values: Mapping[str, Tensor], device: str, block_index: str = "") -> None:
        self.tensors: dict[str, Tensor] = {}
        """These tensors are passed to the kernel."""
        self.views: dict[str, Tensor] = {}
        """These are separate views of the same elements, so that filling them leaves no mark on the kernel's tensors.
        """
        self._memory: dict[str, GuardedBuffer] = {}
        self._given: dict[str, Tensor] = {}
        self._broadcast = [name for name in values if case.arrangements.get(name) == "broadcast"]
        self._shifts: dict[str, int] = {}
        for name, value in values.items():
            arrangement, shape = case.arrangements.get(name, "dense"), tuple(value.shape)
            placement = place(arrangement, shape)
            owner, widest = ("the halves", HALVES[-1]) if arrangement in HALVES else (name, arrangement)
            if owner not in self._memory:
                size = place(widest, shape).extent(shape) * value.element_size()
                self._memory[owner] = GuardedBuffer(size, device, POISON)
            memory = self._memory[owner]
            self.views[name] = memory.view(value, placement.strides, placement.offset)
            self.tensors[name] = memory.view(value, placement.strides, placement.offset)
            if arrangement in FAR_BLOCKS:
                # One table serves all the caches, so the one with the largest blocks decides how many are skipped.
                far = (values[each] for each, kind in case.arrangements.items() if kind == arrangement)
                skipped = min(blocks_skipped(arrangement, tuple(cache.shape)) for cache in far)
                start = placement.offset - skipped * placement.strides[0]
                self.tensors[name] = memory.view(value, placement.strides, start, (skipped + shape[0], *shape[1:]))
                # A table counts in blocks, and a list of slots in tokens.
                self._shifts[block_index] = skipped * (shape[1] if values[block_index].dim() == 1 else 1)

    def fill(self, values: Mapping[str, Tensor]) -> None:
        for name, view in self.views.items():
            value = values[name].to(view.device)
            self._given[name] = (
                value + self._shifts[name] * (value >= 0).to(value.dtype) if name in self._shifts else value
            )
            self._without_broadcast(name, view).copy_(self._without_broadcast(name, self._given[name]))

    def changed(self) -> dict[str, Tensor]:
        """Return the inputs whose bits differ from those that `fill` wrote."""
        return {name: view for name, view in self.views.items() if not torch.equal(bits(view), bits(self._given[name]))}

    def erase(self) -> list[str]:
        """Poison the inputs, and return the names of those whose surroundings were written to."""
        for name, view in self.views.items():
            bits(self._without_broadcast(name, view)).fill_(-1)
        return [name for name, memory in self._memory.items() if memory.whole.min() != POISON]

    def _without_broadcast(self, name: str, tensor: Tensor) -> Tensor:
        return tensor[:1] if name in self._broadcast else tensor


def claim_freed_memory() -> list[Tensor]:
    """Take, and poison, all the GPU memory that torch has taken back and would next hand out on this stream."""
    sizes = []
    for segment in torch.cuda.memory_snapshot():
        if segment["stream"] == torch.cuda.current_stream().cuda_stream:
            for size in (block["size"] for block in segment["blocks"] if block["state"] == "inactive"):
                is_split = segment["segment_type"] == "small" and size > _SMALL_BYTES
                sizes += [_SMALL_BYTES, size - _SMALL_BYTES] if is_split else [size]
    return [torch.full((size,), POISON, dtype=torch.uint8, device="cuda") for size in sorted(sizes, reverse=True)]


def overlap(one: Tensor, other: Tensor) -> bool:
    if not (one.numel() and other.numel()):
        return False
    return one.data_ptr() < _end(other) and other.data_ptr() < _end(one)


def snapshot(tensor: Tensor) -> Tensor:
    """Return a contiguous, bit-exact copy. It is on the CPU, unless it is so large that it will be sent in pieces."""
    copy = tensor.detach().clone(memory_format=torch.contiguous_format)
    return copy if is_large(copy) else copy.cpu()


def bits(tensor: Tensor) -> Tensor:
    """View a tensor as integers of the same width, so that NaNs compare by their bits."""
    return tensor.detach().view({1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()])


def _end(tensor: Tensor) -> int:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr() + (last + 1) * tensor.element_size()
