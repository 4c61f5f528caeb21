"""Defines the ways to arrange a tensor in memory, and the envelope layout that each belongs to."""

from dataclasses import dataclass
from math import prod

NEEDS = {
    "dense": "contiguous",
    "offset": "contiguous",
    "aligned_offset": "contiguous",
    "unit_stride": "contiguous",
    "far_blocks": "contiguous",
    "farther_blocks": "contiguous",
    "padded": "rows",
    "aligned_padding": "rows",
    "left_half": "rows",
    "right_half": "rows",
    "heads_first": "rows",
    "fused_heads": "rows",
    "far_rows": "rows",
    "farther_rows": "rows",
    "transposed": "strided",
    "stepped": "strided",
    "broadcast": "strided",
}
ALIGNED_INSTEAD = {"offset": "aligned_offset", "padded": "aligned_padding"}
"""The arrangements that break alignment, each with the one that stands in for it if the envelope asks for alignment."""
ALIGNED_ELEMENTS = 16
"""This many elements of any dtype are a multiple of 16 bytes."""
HALVES = ("left_half", "right_half")
"""These two arrangements are views of one buffer."""
FAR_BLOCKS = {"far_blocks": 2**31, "farther_blocks": 2**32}
"""The elements of a cache that lie before those in use. The second takes 16 GiB, so only a fix's case asks for it."""
FAR = ("far_rows", *FAR_BLOCKS)
"""These arrangements reach past 2^31 elements."""


@dataclass(frozen=True)
class Placement:
    strides: tuple[int, ...]
    offset: int = 0
    is_dense: bool = False
    """Only a placement that was recorded from an engine sets this."""

    def extent(self, shape: tuple[int, ...]) -> int:
        """Return how many elements the buffer needs."""
        last = sum((size - 1) * stride for size, stride in zip(shape, self.strides, strict=True))
        return self.offset + last + 1 if prod(shape) else 0


def layout_of(arrangement: str | Placement) -> str:
    """Return the narrowest layout of an envelope that admits the arrangement."""
    if isinstance(arrangement, str):
        return NEEDS[arrangement]
    return "contiguous" if arrangement.is_dense else "rows" if arrangement.strides[-1] == 1 else "strided"


def recorded(shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> Placement:
    """Make a placement from the strides and offset that an engine gave a tensor."""
    pairs = zip(shape, strides, _strides(shape), strict=True)
    return Placement(strides, offset, is_dense=all(size == 1 or stride == dense for size, stride, dense in pairs))


def place(arrangement: str | Placement, shape: tuple[int, ...]) -> Placement:
    if isinstance(arrangement, Placement):
        return arrangement
    width = shape[-1] if shape else 1
    dense = _strides(shape)
    match arrangement:
        case "dense":
            return Placement(dense)
        case "offset":
            return Placement(dense, offset=3)
        case "aligned_offset":
            return Placement(dense, offset=3 * ALIGNED_ELEMENTS)
        case "unit_stride":  # Contiguous all the same: torch ignores the stride of a dimension of size 1.
            return Placement(
                tuple(step if size > 1 else 5 * step + 16 for size, step in zip(shape, dense, strict=True))
            )
        case "far_blocks" | "farther_blocks":  # The end of a much larger cache.
            return Placement(dense, offset=blocks_skipped(arrangement, shape) * dense[0])
        case "padded":
            return Placement(_strides((*shape[:-1], width + 5)))
        case "aligned_padding":
            return Placement(_strides((*shape[:-1], (width // ALIGNED_ELEMENTS + 1) * ALIGNED_ELEMENTS)))
        case "left_half" | "right_half":
            return Placement(_strides((*shape[:-1], 2 * width)), offset=width * HALVES.index(arrangement))
        case "heads_first":  # A cache in which each head's tokens lie together, with room for V beside K.
            block, head, token, element = _strides((shape[0], shape[2], shape[1], 2 * width))
            return Placement((block, token, head, element))
        case "fused_heads":  # The query heads of a fused QKV row.
            return Placement((dense[0] + 2 * width, *dense[1:]))
        case "far_rows":  # The stride fits 32 bits; the last row's offset does not.
            return Placement(((2**31 // max(shape[0] - 1, 2) + dense[0] + 64) // 64 * 64, *dense[1:]))
        case "farther_rows":  # Nor does it fit 32 bits without a sign.
            return Placement(((2**32 // max(shape[0] - 1, 3) + dense[0] + 64) // 64 * 64, *dense[1:]))
        case "transposed":
            return Placement(_strides(shape[::-1])[::-1])
        case "stepped":
            return Placement(tuple(2 * stride for stride in dense))
        case "broadcast":
            return Placement((0, *dense[1:]))
    raise ValueError(f"unknown arrangement {arrangement!r}")


def blocks_skipped(arrangement: str, shape: tuple[int, ...]) -> int:
    return FAR_BLOCKS[arrangement] // prod(shape[1:]) + 1


def _strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
