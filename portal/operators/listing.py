"""Lists every operator with its headroom and with how much has been tried on it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Count

from kernels import operators
from kernels.spec import Spec
from portal.operators import shares
from portal.operators.focus import Focus
from portal.operators.shares import Share
from portal.reviews.models import Review


@dataclass(frozen=True)
class Entry:
    spec: Spec
    share: Share | None
    """The survey in which its ceiling is highest."""
    accepted: int
    open: int
    rejected: int
    in_the_field: int
    """The shipped rejections, which other projects reported."""


def entries() -> list[Entry]:
    """Return the surveyed operators with the most headroom first, and then the others by title."""
    names = operators.names()
    surveyed = {share.row.operator: share for share in shares.most_headroom(len(names))}
    reviews = Review.objects.exclude(revisions__moves__is_revert=True).values_list("operator").annotate(Count("pk"))
    accepted, still_open = (_by_part(reviews.filter(state=each)) for each in (Review.State.ACCEPTED, Review.State.OPEN))
    rejections = Focus().standing_rejections([]).order_by()
    rejected = _by_part(rejections.filter(is_shipped=False).values_list("operator").annotate(Count("pk")))
    in_the_field = Counter(
        part
        for first, further in rejections.filter(is_shipped=True).values_list("operator", "also")
        for part in {part for name in (first, *further) for part in operators.belongs_to(name)}
    )
    others = sorted(set(names) - set(surveyed), key=lambda name: operators.spec(name).title.lower())
    counts = accepted, still_open, rejected, in_the_field
    return [
        Entry(operators.spec(name), surveyed.get(name), *(each[name] for each in counts))
        for name in (*surveyed, *others)
    ]


def _by_part(counts: Iterable[tuple[str, int]]) -> Counter[str]:
    """Count what was filed under a fusion for each of its parts too."""
    return sum((Counter(dict.fromkeys(operators.belongs_to(name), count)) for name, count in counts), Counter[str]())
