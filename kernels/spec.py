"""Defines the half of an operator's contract that needs no torch, so that the portal can read it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from kernels.layouts import Placement
from kernels.size_domain import MOST_TOKENS, SizeDomain
from kernels.targets import ELEMENT_BYTES, Step, Target
from kernels.variants import Variants

Dims = Mapping[str, int]
Scalar = bool | int | float

ORDINARY = "ordinary"


@dataclass(frozen=True)
class Axis:
    """An axis gives the sizes at which one dimension is tested."""

    small: int
    """The size to use while another dimension varies."""
    largest: int
    """The sizes around each power of two are tried up to this one."""
    interpreted: int
    """Takes the place of `largest` in Triton's interpreter, where a program takes milliseconds."""
    shrunk: int
    """The interpreter cuts a served size down to this."""
    step: int = 1
    """Only multiples of this are valid."""
    most: int = 0
    """The largest size that an engine uses, if it is above `largest`. The search over sizes goes that far."""


TOKENS = Axis(6, 2**16, 256, 4, most=MOST_TOKENS)
WIDTH = Axis(72, 2**15, 2**15, 2**14)


@dataclass(frozen=True)
class Shape:
    """A shape is one call that a model makes, with how often it makes it."""

    seat: str
    dims: Dims
    calls: int
    scalars: Mapping[str, Scalar] = field(default_factory=dict)
    values: str = ORDINARY
    """Ordinary, or the name of the contract's edge that has the structure of the engine's call."""
    arrangements: Mapping[str, str | Placement] = field(default_factory=dict)
    """The arrangement of each argument that is not dense and that no seat could afford to copy."""
    variants: Mapping[str, Scalar] = field(default_factory=dict)
    """The switches that this call's layer sets. Any other is the model's."""

    @property
    def label(self) -> str:
        return " × ".join(str(size) for size in self.dims.values())


@dataclass(frozen=True)
class Seat:
    """A seat says where one engine calls an operator. The wheel carries it to that engine's adapter."""

    place: str = ""
    """The place in a transformers model, in words for the wheel's README."""
    sites: tuple[str, ...] = ()
    """The calls in vLLM's compiled graph that the operator replaces. Empty if it lies outside that graph."""
    in_place: tuple[str, ...] = ()
    """The leading arguments that have the shapes of the results, and so can hold them in a compiled graph."""
    is_padded: bool = False
    """Set if vLLM pads these calls, so that only a kernel that was checked on a vLLM target may take them."""


@dataclass(frozen=True)
class NamePattern:
    """A regular expression that recognises the operator among a profile's names, which are put in lower case first."""

    regex: str
    order: int = 0
    """Where several operators' patterns match, the lowest order wins."""


@dataclass(frozen=True, kw_only=True)
class ChecklistPoint:
    """A statement that reviewers must confirm about every kernel for an operator."""

    key: str
    """Answers are stored under the key, so keep it only while the point's meaning stays."""
    question: Literal["shapes", "semantics"]
    text: str
    rungs: tuple[str, ...]
    """The rungs whose evidence bears on the point."""
    article: str = "#how-it-goes-silently-wrong"
    """A link as `slug#section`. Without the slug it leads into the operator's own article."""


@dataclass(frozen=True, kw_only=True)
class Spec:
    name: str
    title: str
    summary: str
    signature: str
    formula: str
    reference_source: tuple[str, ...] = ("reference",)
    """The definitions that the operator's page shows as its reference. A name with a dot is relative to `kernels`, and
    any other is in the operator's `contract.py`."""
    aliases: tuple[str, ...] = ()
    """Other names by which search finds the operator."""
    families: tuple[str, ...] = ()
    """The wider subjects under which search finds it too, such as "gemm"."""

    axes: Mapping[str, Axis]
    """The dimensions that an envelope may limit. `tokens` comes first."""
    reduced: str
    """The dimension along which errors pile up."""
    multiples: Mapping[str, str] = field(default_factory=dict)
    """Dimensions that must be a multiple of another."""
    several_tiles: Dims = field(default_factory=dict)
    """Awkward sizes that span several tiles in every dimension at once."""
    any_rank: bool = False
    """Set if `tokens` stands for any number of leading dimensions."""
    size_domain: SizeDomain = field(default_factory=SizeDomain)

    arguments: tuple[str, ...]
    tensors: Mapping[str, tuple[str, ...]]
    """The arguments that have the call's dtype and any layout of the envelope. Other tensors are always dense."""
    own_dtypes: Mapping[str, str] = field(default_factory=dict)
    """The dtypes of those `tensors` that have the same one in every call. An argument named `dtype` then gives the
    call's."""
    scalars: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)
    """The values to try for each. The first is the default."""
    features: Mapping[str, Scalar] = field(default_factory=dict)
    """The arguments that are 0 or None unless a layer uses them, and that an envelope may go `without`. Each maps to
    the value at which most cases switch it on, which is True for a tensor."""
    at_most: Mapping[str, str] = field(default_factory=dict)
    """Maps a scalar to the dimension whose size it cannot exceed."""
    outputs: tuple[str, ...] = ("y",)
    """An output that has an argument's name is written in place. Such ones come last, and the call returns the others,
    or None. Empty if not known."""
    mutable: tuple[str, ...] = ()
    """The inputs that an envelope may list under `mutates`."""
    allows_out: bool = False
    """Set if an envelope may declare `takes_out`. The one output then has the first argument's shape and the
    call's dtype."""
    variants: tuple[str, ...] = ()
    """The switches of `Variants` that change what the operator computes."""
    block_index: str = ""
    """The argument that points into a paged cache."""
    transport: tuple[str, ...] = ()
    """The torch.distributed operations that a collective's kernel may use to move data. Empty for other operators."""
    fuses: tuple[str, ...] = ()
    """The operators whose seats lie inside this one's. A kernel seated here displaces theirs, where it is called."""
    cold: tuple[str, ...] = ()
    """The arguments that differ from layer to layer, so that in serving they come from memory and not the cache."""

    elements: Callable[[Dims], int]
    """Counts the least traffic possible, with each input read once and each output written once."""
    flops: Callable[[Dims], int]
    flop_rate: int = 1
    """The FLOPs of this operator that tensor cores which have its format do in the time of one 16-bit FLOP."""
    served_work: Callable[[Dims, int], tuple[int, int]] | None = None
    """Counts elements and FLOPs as served, given a request's tokens, where `elements` and `flops` are only upper
    bounds."""
    step: Callable[[Target, Step], Iterable[Shape]]
    """Yields the calls in one forward pass."""
    request_tokens_help: str = ""
    """The calculator's help for the tokens of a request. Set it only if the work depends on them."""
    counts_only_16_bits: bool = False
    """Set if `elements` counts FP8 codes as half an element, which is right only in a 16-bit call."""

    seats: Mapping[str, Seat] = field(default_factory=dict)
    """The seat in each engine that has one. Empty for an operator that is judged without a model."""
    instead: str = ""
    """The operator that does this one's work where it has no seat."""
    kernel_names: NamePattern | None = None
    """Recognises the operator's kernels in a profile."""
    scope_names: NamePattern | None = None
    """Recognises the modules, functions and PyTorch operators that launch its kernels."""
    checklist: tuple[ChecklistPoint, ...] = ()
    name_was_free: bool = False
    """Set if a release let authors give this name to their own operators. They still may, except on vLLM's targets."""

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(self.axes)

    @property
    def limitable(self) -> tuple[str, ...]:
        """Return the sizes that an envelope may limit: the dimensions, and the scalars that count something."""
        return (*self.axes, *self.at_most)

    @property
    def written(self) -> tuple[str, ...]:
        return tuple(name for name in self.outputs if name in self.arguments)

    @property
    def is_in_place(self) -> bool:
        """Return whether the call writes all its outputs in place, and so returns None."""
        return bool(self.outputs) and self.written == self.outputs

    def has_seat(self, target: Target) -> bool:
        """Return whether the target's engine has a seat for it.

        A patch needs none, and may name either engine's operator.
        """
        return target.takes_patches or not self.seats or target.engine_name in self.seats

    def served(self, target: Target) -> list[Shape]:
        """Return the calls in one block of the target's workload. A target on several ranks serves only collectives."""
        if bool(self.transport) != (target.ranks > 1) or not self.has_seat(target):
            return []
        shapes: dict[tuple[str, str, str], Shape] = {}
        for step in target.workload.steps:
            for shape in self.step(target, step):
                earlier = shapes.get(key := (shape.seat, shape.label, str(shape.variants)))
                calls = shape.calls * step.count + (earlier.calls if earlier else 0)
                shapes[key] = replace(shape, calls=calls)
        return list(shapes.values())

    def switches(self, shape: Shape, target: Target) -> dict[str, Scalar]:
        """Return the variant of the operator that one of the target's calls computes."""
        return {name: shape.variants.get(name, getattr(target.model.variants, name)) for name in self.variants}

    def served_as(self, variants: Variants, target: Target) -> list[Shape]:
        """Return the target's calls that compute this variant."""
        declared = {name: getattr(variants, name) for name in self.variants}
        return [shape for shape in self.served(target) if self.switches(shape, target) == declared]

    def work(self, dims: Dims, dtype: str, request_tokens: int) -> tuple[int, int]:
        """Return the bytes and FLOPs of a served call."""
        if self.served_work is None:
            return self.bytes_moved(dims, dtype), self.flops(dims)
        elements, flops = self.served_work(dims, request_tokens)
        return ELEMENT_BYTES[dtype] * elements, flops

    def work_on(self, target: Target, dims: Dims) -> tuple[int, int]:
        """Return the bytes and FLOPs of the average call with these dimensions, in the target's workload."""
        return self.work(dims, target.dtype, target.workload.request_tokens_at(dims))

    def bytes_moved(self, dims: Dims, dtype: str) -> int:
        return ELEMENT_BYTES[dtype] * self.elements(dims)
