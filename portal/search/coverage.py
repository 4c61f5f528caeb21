"""Measures how much of a question a document answers. Unlike a rank, that can be held to a threshold."""

from collections.abc import Mapping
from math import log

from portal.search import fulltext
from portal.search.models import Document
from portal.search.question import Question

_FOR_A_NEAR_ANSWER = 0.4
_LEAST_WEIGHT = 0.3


def weights(question: Question) -> dict[str, float]:
    """Weigh each term by its rarity, the rarest first. One that no document has, even nearly, is left out."""
    counts, total = fulltext.backend().document_counts(question.all_terms), Document.objects.count()
    near = {term: [min(counts.get(each, 0) for each in way) for way in ways] for term, ways in question.near.items()}
    found = {term: counts.get(term) or max(near.get(term, ()), default=0) for term in question.terms}
    rarest = sorted(filter(found.__getitem__, found), key=found.__getitem__)
    return {term: max(_LEAST_WEIGHT, log((total + 1) / (found[term] + 0.5))) for term in rarest}


def share(terms: str, question: Question, weighed: Mapping[str, float]) -> float:
    """Return the weighted share of the question that is among `terms`, which are separated by spaces."""
    terms = f" {terms} "

    def credit(term: str) -> float:
        is_near = any(all(f" {each} " in terms for each in way) for way in question.near.get(term, ()))
        return 1 if f" {term} " in terms else _FOR_A_NEAR_ANSWER * is_near

    return sum(weight * credit(term) for term, weight in weighed.items()) / (sum(weighed.values()) or 1)
