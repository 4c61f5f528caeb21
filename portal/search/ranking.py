"""Scoring documents against terms."""

from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple

from django.db.models import Case, F, Q, Sum, When

from kernels import operators
from portal.search import frequencies, language
from portal.search.models import Posting

_HINT, _SYMPTOM = 0.7, 0.5
_LEAST, _LEAST_FOR_A_SUBJECT = 0.3, 2.5
"""However many reviews there are of an operator, naming it, or a hint, says what a question is about."""


class Scored(NamedTuple):
    document: int
    score: int
    coverage: float
    """How much of what was asked for it has."""


def having(term: str, field: str = "document") -> Q:
    return Q((f"{field}__in", Posting.objects.filter(term=term).values("document")))


def importance(
    terms: Sequence[str], hints: Sequence[str] = (), most: int = 24, counts: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Inverse document frequency, in hundredths, of the terms that tell most."""
    counts = counts or frequencies.of([*terms, *hints])
    total = counts[frequencies.ALL]
    weights, symptoms = {}, language.symptoms(set(terms)) if hints else set()
    for term in filter(counts.__contains__, [*terms, *hints]):
        least = _LEAST_FOR_A_SUBJECT if term in operators.names() or term in hints else _LEAST
        rarity = max(least, log((total + 1) / (counts[term] + 0.5)))
        weights[term] = round(100 * rarity * (_HINT if term in hints else _SYMPTOM if term in symptoms else 1))
    return dict(sorted(weights.items(), key=lambda each: -each[1])[:most])


def best(weights: Mapping[str, int], where: Q, limit: int) -> list[Scored]:
    """BM25 times coverage, so that having all the terms counts for more than repeating one."""
    if not weights:
        return []
    weight = Case(*(When(term=term, then=each) for term, each in weights.items()))
    found = Posting.objects.filter(where, term__in=weights).values("document")
    found = found.annotate(covered=Sum(weight), score=Sum(weight * F("weight")) * F("covered"))
    rows = found.order_by("-score", "-document").values_list("document", "score", "covered")[:limit]
    return [Scored(document, score, covered / sum(weights.values())) for document, score, covered in rows]
