"""Defines a test case, which is one call to a kernel, and the limits on the cases that each kind of device can run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kernels.envelope import LAYOUTS, Envelope
from kernels.layouts import Placement, layout_of
from kernels.spec import ORDINARY, Dims, Scalar
from kernels.targets import ELEMENT_BYTES


@dataclass(frozen=True)
class Case:
    name: str
    dims: Dims
    dtype: str
    values: str = ORDINARY
    """The kind of input values: ordinary, or the name of one of the contract's `edges` or `hard` values."""
    scalars: Mapping[str, Scalar] = field(default_factory=dict)
    """The scalar arguments that differ from the spec's defaults."""
    arrangements: Mapping[str, str | Placement] = field(default_factory=dict)
    """The memory layout of each argument that is not dense. See `kernels.layouts`."""
    leading: tuple[int, ...] | None = None
    """The leading dimensions that `tokens` is split into, or None if it is a single dimension."""
    same_buffers: bool = False
    """If set, the new values are written into the tensors of the previous call."""
    request_tokens: int = 0
    """The average length of a request when the target makes this call. Only a timed case sets it."""

    def __str__(self) -> str:
        facts = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.scalars.items()
        ]
        sizes = [f"{dim}={size}" for dim, size in self.dims.items()]
        return f"{self.name} ({', '.join([*sizes, self.dtype, *facts])})"

    @property
    def layout(self) -> str:
        return max(map(layout_of, self.arrangements.values()), key=LAYOUTS.index, default=LAYOUTS[0])

    def shape(self, dims: tuple[str, ...]) -> tuple[int, ...]:
        sizes = tuple(self.dims[dim] for dim in dims)
        return (*self.leading, *sizes[1:]) if self.leading is not None and dims[0] == "tokens" else sizes

    def is_inside(self, envelope: Envelope) -> bool:
        return envelope.covers(self.dims, self.dtype, self.layout)


@dataclass(frozen=True)
class DeviceLimits:
    dtypes: tuple[str, ...]
    elements: int
    """The most elements that one call may read and write."""
    far_offsets: bool = False
    is_interpreter: bool = False


GPU = DeviceLimits(tuple(ELEMENT_BYTES), 2**30, far_offsets=True)
CPU = DeviceLimits(tuple(ELEMENT_BYTES), 2**25)
INTERPRETER = DeviceLimits(("float16", "float32"), 2**22, is_interpreter=True)
"""It leaves out bfloat16, which Triton's interpreter computes wrongly."""
