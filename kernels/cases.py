"""Defines a test case, which is one call to a kernel, and the limits on the cases that each kind of device can run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from kernels.envelope import LARGEST_DIM, LAYOUTS, Envelope
from kernels.layouts import ALIGNED_INSTEAD, Placement, layout_of
from kernels.spec import ORDINARY, Dims, Scalar
from kernels.targets import ELEMENT_BYTES


@dataclass(frozen=True)
class Case:
    name: str
    dims: Dims
    dtype: str
    values: str = ORDINARY
    """The kind of input values: ordinary, or the name of one of the contract's `named_values`."""
    scalars: Mapping[str, Scalar] = field(default_factory=dict)
    """The scalar arguments that differ from the spec's defaults. True stands for an optional tensor."""
    arrangements: Mapping[str, str | Placement] = field(default_factory=dict)
    """The memory layout of each argument that is not dense. See `kernels.layouts`."""
    leading: tuple[int, ...] | None = None
    """The leading dimensions that `tokens` is split into, or None if it is a single dimension."""
    same_buffers: bool = False
    """If set, the new values are written into the tensors of the previous call."""
    request_tokens: int = 0
    """The average length of a request when the target makes this call. Only a timed case sets it."""
    exponents: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The least and the greatest power of two by which the rows of each named input are multiplied."""
    core: Dims | None = None
    """The sizes that differ in the small call which this one is stretched from. Only the search over sizes sets it."""

    def __str__(self) -> str:
        facts = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.scalars.items()
        ]
        facts += [f"{name} × 2^{low}" + f" to 2^{high}" * (high != low) for name, (low, high) in self.exponents.items()]
        sizes = [f"{dim}={size}" for dim, size in self.dims.items()]
        return f"{self.name} ({', '.join([*sizes, self.dtype, *facts])})"

    @property
    def inner(self) -> "Case":
        """Return the call whose inputs are drawn and whose reference is computed. See `kernels.stretch`."""
        return replace(self, dims={**self.dims, **self.core}, core=None) if self.core else self

    @property
    def sizes(self) -> Dims:
        """Return the dimensions, and the scalars that count something."""
        return {**self.dims, **{name: value for name, value in self.scalars.items() if type(value) is int}}

    @property
    def layout(self) -> str:
        return max(map(layout_of, self.arrangements.values()), key=LAYOUTS.index, default=LAYOUTS[0])

    @property
    def is_misaligned(self) -> bool:
        return any(each in ALIGNED_INSTEAD for each in self.arrangements.values())

    def shape(self, dims: tuple[str, ...]) -> tuple[int, ...]:
        sizes = tuple(self.dims[dim] for dim in dims)
        return (*self.leading, *sizes[1:]) if self.leading is not None and dims[0] == "tokens" else sizes

    def is_inside(self, envelope: Envelope) -> bool:
        is_covered = envelope.covers(self.sizes, self.dtype, self.layout)
        is_covered &= all(self.scalars.get(name, only) == only for name, only in envelope.scalars.items())
        return is_covered and not self.uses(envelope.without) and not (envelope.aligned and self.is_misaligned)

    def may_reach(self, envelope: Envelope) -> bool:
        """Return whether a wheel's dispatcher might give the kernel this call as it is.

        It sees only the width of a block table, so it cannot keep out a context that is shorter than one it admits.
        """
        if not (context := self.dims.get("context")):
            return self.is_inside(envelope)
        longest = max(envelope.limits("context").nearest(LARGEST_DIM), context)
        return replace(self, dims={**self.dims, "context": longest}).is_inside(envelope)

    def uses(self, features: Iterable[str]) -> bool:
        return any(map(self.scalars.get, features))


@dataclass(frozen=True)
class DeviceLimits:
    dtypes: tuple[str, ...]
    elements: int
    """The most elements that one call may read and write."""
    far_offsets: bool = False
    is_interpreter: bool = False


GPU = DeviceLimits(tuple(ELEMENT_BYTES), 2**30, far_offsets=True)
CPU = DeviceLimits(tuple(ELEMENT_BYTES), 2**25)
CPU_TARGET = DeviceLimits(tuple(ELEMENT_BYTES), 2**29)
"""The limits for a CPU target's own calls. A kernel that was not checked at them could not serve them."""
INTERPRETER = DeviceLimits(("float16", "float32"), 2**22, is_interpreter=True)
"""It leaves out bfloat16, which Triton's interpreter computes wrongly."""
