"""Putting a kernel, or a stand-in for one, into an operator's seats."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from kernels.contract import Kernel
from kernels.envelope import Envelope
from kernels.spec import Spec
from kernels.targets import BLOCK_TOKENS
from runner.engine.transformers.seats import Seats

Sizes = tuple[tuple[str, int], ...]


class Seat:
    """Calls outside the envelope go to whatever sat here before. With no envelope it takes them all."""

    def __init__(self, seats: Seats, spec: Spec, envelope: Envelope | None, dtype: str, *, compiles: bool) -> None:
        self.seats, self.spec, self.behind = seats, spec, getattr(seats, spec.name)
        self.kernel: Kernel = self.behind
        self.calls = Counter[Sizes]()
        self.sizes: Sizes = ()
        """Those of the latest call."""
        self.covers = cache(lambda sizes: envelope is None or envelope.covers(dict(sizes), dtype))
        self._names = [name for name in spec.arguments if name in spec.tensors or name == "block_table"]
        self._places = [spec.arguments.index(name) for name in self._names]
        self._sizes_of = cache(self._read_sizes)
        seats.taken.add(spec.name)
        setattr(seats, spec.name, torch.compiler.disable(self._call) if compiles else self._call)

    def _call(self, *args: Any) -> Any:
        self.sizes = sizes = self._sizes_of(*[args[place].shape for place in self._places])
        self.calls[sizes] += 1
        return (self.kernel if self.covers(sizes) else self.behind)(*args)

    def _read_sizes(self, *shapes: Sequence[int]) -> Sizes:
        found: dict[str, int] = {}
        for name, shape in zip(self._names, shapes, strict=True):
            # A graph is replayed for any context that its table has room for.
            sizes = zip(self.spec.tensors.get(name, ()), shape, strict=False)
            found |= {"context": shape[1] * BLOCK_TOKENS} if name == "block_table" else dict(sizes)
        return tuple((dim, found[dim]) for dim in self.spec.dims)


def within(kernel: Kernel, seat: Seat, envelope: Envelope) -> Kernel:
    """The kernel, given copies, at its own cost, of layouts that it does not take and of what it must spare."""
    spec, seats = seat.spec, seat.seats
    mutated = {spec.arguments.index(name) for name in envelope.mutates if name not in spec.outputs}
    laid_out = set() if "strided" in envelope.layouts else set(map(spec.arguments.index, spec.tensors))
    takes_rows = "rows" in envelope.layouts
    seats.overwrites |= bool(mutated)
    if not (mutated or laid_out):
        return kernel

    def fitted(place: int, tensor: Tensor) -> Tensor:
        if place in mutated and seats.spared is not None and tensor.data_ptr() == seats.spared.data_ptr():
            return tensor.clone(memory_format=torch.contiguous_format)
        return tensor if not laid_out or (takes_rows and tensor.stride(-1) == 1) else tensor.contiguous()

    places = mutated | laid_out
    return lambda *args: kernel(*[fitted(place, arg) if place in places else arg for place, arg in enumerate(args)])


def removal(seat: Seat) -> Kernel:
    """Does no work: it returns what the first call of the same sizes did.

    Returning its input instead would let activations overflow or vanish, which changes the speed of the rest.
    """
    kept: dict[Sizes, Any] = {}

    def remembered(*args: Any) -> Any:
        if seat.sizes not in kept:
            kept[seat.sizes] = seat.behind(*args)
        return kept[seat.sizes]

    return remembered


def doubling(seat: Seat) -> Kernel:
    """Does the work twice, for models in which other values would mean other work."""
    spec, spare = seat.spec, dict[Sizes, dict[int, Tensor]]()
    written = [spec.arguments.index(name) for name in spec.mutable if name not in spec.outputs]

    def twice(*args: Any) -> Any:
        if seat.sizes not in spare:  # A kernel that works in place does the extra work on tensors of its own.
            spare[seat.sizes] = {place: args[place].clone() for place in written if seat.seats.overwrites}
        seat.behind(*(spare[seat.sizes].get(place, arg) for place, arg in enumerate(args)))
        return seat.behind(*args)

    return twice


STAND_INS: Mapping[str, Any] = {"removal": removal, "doubling": doubling}
