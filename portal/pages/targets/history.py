"""Builds the table of a target's heads, with the change that made each and the throughput that it reached."""

from dataclasses import dataclass

from kernels import operators
from portal.jobs.queries import surveyed_throughput
from portal.reviews.heads import Head
from portal.reviews.models import Move


@dataclass(frozen=True)
class Kernel:
    """An accepted kernel, and how it relates to the others in one head."""

    move: Move
    fused: list[str]
    """The operators of this target whose work this kernel's operator includes."""
    displaced: list[Move]
    """The head's other kernels that lose calls to this one."""


@dataclass(frozen=True)
class Entry:
    head: Head
    move: Move | None
    kernel: Kernel | None
    """The kernel that this head added. It is None for head 0 and for a revert."""
    is_seated: bool
    """True if that kernel is still in the current head."""
    tokens_per_second: float | None
    surveyed_in: str


def kernels_of(head: Head) -> list[Kernel]:
    return [_kernel(head, move) for move in head.seated]


def history(current: Head) -> list[Entry]:
    """Return a row for each of a target's heads, newest first."""
    throughput, entries = surveyed_throughput(current.target), []
    for number, move in enumerate([None, *current.moves]):
        head = current.at(number)
        kernel = _kernel(head, move) if move and not move.is_revert else None
        entries.append(Entry(head, move, kernel, move in current.seated, *throughput.get(head.name, (None, ""))))
    return entries[::-1]


def _kernel(head: Head, move: Move) -> Kernel:
    if head.target.takes_patches:  # Patches apply on top of each other, so none displaces another.
        return Kernel(move, [], [])
    own = move.revision.manifest.operators
    parts = dict.fromkeys(name for operator in own for name in operators.spec(operator).fuses)
    fused = [name for name in parts if operators.spec(name).served(head.target)]
    displaced = [
        other
        for other in head.seated
        if other != move
        and any(
            theirs in fused or (theirs in own and other.number < move.number)
            for theirs in other.revision.manifest.operators
        )
    ]
    return Kernel(move, fused, displaced)
