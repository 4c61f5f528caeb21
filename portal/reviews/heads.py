"""A target's heads, each made by accepting or reverting a revision."""

from dataclasses import dataclass, replace
from math import prod

from django.urls import reverse

from kernels import heads
from kernels.targets import Target
from portal.core.portable import ByCodePoint
from portal.reviews.fix_cases import accepted_cases
from portal.reviews.models import Move, Revision
from portal.targets import names
from portal.targets.models import MadeTarget
from portal.targets.queries import all_targets
from runner.results.baseline import FORMER_DECODER


@dataclass(frozen=True)
class Head:
    """A target, and the moves that led to one of its heads."""

    target: Target
    moves: tuple[Move, ...] = ()

    def get_absolute_url(self) -> str:
        return reverse("head", args=[self.target.name, self.number])

    @property
    def number(self) -> int:
        return len(self.moves)

    @property
    def name(self) -> str:
        return f"{self.target.name}@{self.number}"

    @property
    def is_imported(self) -> bool:
        return names.is_imported(self.target.name)

    def came_from(self, origin: str) -> bool:
        return self.target.name.endswith(names.qualified("", origin))

    @property
    def as_measured(self) -> "Head":
        """Return this head under the name that its evidence and claims use, which differs if it was imported."""
        return Head(replace(self.target, name=names.unqualified(self.target.name)), self.moves)

    @property
    def seated(self) -> list[Move]:
        """Return the acceptances that have not been reverted, oldest first."""
        reverted = {move.revision_id for move in self.moves if move.is_revert}
        return [move for move in self.moves if move.revision_id not in reverted]

    @property
    def failed(self) -> list[Move]:
        """Return those of the seated kernels that have failed a recheck."""
        return [move for move in self.seated if move.revision.checks.failure]

    @property
    def gain(self) -> float:
        """Return the gain over head 0, as the product of the gains of the seated kernels."""
        return prod(move.gain.value for move in self.seated if move.gain)

    @property
    def engines(self) -> list[str]:
        """Return the engines in which the factors of `gain` were measured."""
        return list(dict.fromkeys(move.revision.engine for move in self.seated if move.gain))

    @property
    def has_former_decoder_gains(self) -> bool:
        return FORMER_DECODER in self.engines

    @property
    def gain_baseline(self) -> str:
        """Return the words that name the baseline of `gain`, which a page must put after the figure."""
        if len(engines := self.engines) > 1:
            return f"as an estimate: it multiplies gains over different baselines, {' and '.join(engines)}"
        return f"over {engines[0]}" if engines else ""

    @property
    def content(self) -> heads.Head:
        kernels = tuple(move.revision.submission.files for move in self.seated)
        checks = {move.revision.submission_id: move.revision.checks for move in self.seated}
        target = self.as_measured.target
        return heads.Head(target=target, number=self.number, kernels=kernels, checks=checks, cases=accepted_cases())

    def at(self, number: int) -> "Head":
        return Head(self.target, self.moves[:number])


def number_of(head: str) -> int:
    return int(head.rpartition("@")[2])


def current_head(target: Target) -> Head:
    moves = Move.objects.filter(target_name=target.name).select_related("by", "revision__review__author")
    return Head(target, tuple(moves.order_by("number")))


def head_for(revision: Revision) -> Head:
    """Return the head that a revision is now measured against. At a patch's own base that is the stock engine."""
    return Head(revision.served_target) if revision.has_own_base else current_head(revision.target)


def current_heads(*, with_archived: bool = False) -> list[Head]:
    moves = list(Move.objects.select_related("revision").order_by("number"))
    return [
        Head(target, tuple(move for move in moves if move.target_name == name))
        for name, target in all_targets(with_archived=with_archived).items()
    ]


def imported_heads() -> list[Head]:
    """Return the last head of each target that came with a bundle."""
    moves = list(Move.objects.filter(target_name__contains=names.MARK).select_related("revision").order_by("number"))
    return [
        Head(made.target, tuple(move for move in moves if move.target_name == made.name))
        for made in MadeTarget.objects.filter(name__contains=names.MARK).order_by(ByCodePoint("name"))
    ]
