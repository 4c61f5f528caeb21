"""A target's heads as rows: what made each, and what it bought."""

from dataclasses import dataclass

from kernels import operators
from portal.jobs.queries import surveyed_throughput
from portal.reviews.heads import Head
from portal.reviews.models import Move


@dataclass(frozen=True)
class Kernel:
    """An acceptance, as it sits in one head."""

    move: Move
    fused: list[str]
    """The operators of this target that have seats inside its own."""
    displaced: list[Move]
    """The head's other kernels that lose calls to it."""


@dataclass(frozen=True)
class Entry:
    head: Head
    move: Move | None
    kernel: Kernel | None
    """What an acceptance added."""
    is_seated: bool
    """Whether that is still in the current head."""
    tokens_per_second: float | None
    surveyed_in: str


def kernels_of(head: Head) -> list[Kernel]:
    return [_kernel(head, move) for move in head.seated]


def history(current: Head) -> list[Entry]:
    """Newest first."""
    throughput, entries = surveyed_throughput(current.target), []
    for number, move in enumerate([None, *current.moves]):
        head = current.at(number)
        kernel = _kernel(head, move) if move and not move.is_revert else None
        entries.append(Entry(head, move, kernel, move in current.seated, *throughput.get(head.name, (None, ""))))
    return entries[::-1]


def _kernel(head: Head, move: Move) -> Kernel:
    if head.target.takes_patches:  # Patches have no seats, and add up.
        return Kernel(move, [], [])
    operator = move.revision.review.operator
    fused = [name for name in operators.spec(operator).fuses if operators.spec(name).served(head.target)]
    displaced = [
        other
        for other in head.seated
        if (theirs := other.revision.review.operator) in fused or (theirs == operator and other.number < move.number)
    ]
    return Kernel(move, fused, displaced)
