"""Finds past rejections that resemble a claim or a kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import log

from kernels import operators
from portal.rejections import fingerprint, holds, queries
from portal.rejections.fingerprint import Code
from portal.rejections.models import Rejection
from portal.reviews.models import Review, Revision
from portal.search import fulltext, index, language, question
from portal.search.models import Document
from portal.search.queries import Filters

SHOWN = 5
_CANDIDATES = 30
_SIMILAR_CODE, _SIMILAR_IDEA = 0.6, 0.4
_WORDS_FOR_AN_IDEA, _RAREST_WORDS = 4, 10
_LEAST_WEIGHT = 0.3
_BEHIND_OUR_OWN = 0.4
"""One of the field's rejections must be this much closer to come before one that was measured or recorded here."""


@dataclass(frozen=True)
class Similar:
    rejection: Rejection
    is_same_code: bool
    reasons: list[str]
    score: float


def to_claim(operator: str, text: str, code: Code | None = None, exclude: Revision | None = None) -> list[Similar]:
    """Return the rejections closest to a claim, the closest first. `text` is its title and hypothesis."""
    operator = operator.replace("\0", "")
    parts = operators.belongs_to(operator)
    terms = [term for term in question.parse(text, correct_typos=False).terms if term != language.canonical(operator)]
    weights = _rarest(terms)
    # Words that no document has count against a match, and a word or two is not yet an idea.
    confidence = min(1, 2 * len(weights) / max(min(len(terms), 2 * _RAREST_WORDS), _WORDS_FOR_AN_IDEA))
    rejected = Filters(kind=Document.Kind.REJECTION)
    searches = [(replace(rejected, operator=part), list(weights)) for part in ("", *parts)]
    searches.append((Filters(), index.code_tags(code.sketch) if code else []))
    best = fulltext.backend().best
    candidates = [pk for filters, wanted in searches if wanted for pk in best(filters.documents(), wanted, _CANDIDATES)]

    others = queries.rejections().select_related("revision__fingerprint", "document").order_by("is_shipped", "-pk")
    others = others.defer("document__text", "document__words").exclude(revision=exclude) if exclude else others
    found = {*others.filter(document__in=candidates)}
    for part in filter(None, parts):
        found.update((others & queries.about(part))[:SHOWN])
    found.update(others.filter(revision__fingerprint__code=code.digest)[:SHOWN] if code else ())
    compared = (_compare(each, operator, confidence * _coverage(each.document, weights), code) for each in found)
    similar = [each for each in compared if each.reasons]
    return sorted(similar, key=lambda each: (-each.score, -each.rejection.pk))[:SHOWN]


def to_revision(revision: Revision) -> list[Similar]:
    own = holds.fingerprint_of(revision)
    return to_claim(
        revision.review.operator, f"{revision.title}. {revision.hypothesis}", Code(own.code, own.sketch), revision
    )


def to_review(review: Review) -> list[Similar]:
    """Compare by the review's latest revision, or by its claim if it is still a draft."""
    if latest := review.revisions.order_by("number").last():
        return to_revision(latest)
    return to_claim(review.operator, f"{review.title}. {review.filed_claims.latest('pk').claim.hypothesis}")


def _rarest(terms: Sequence[str]) -> dict[str, float]:
    """Weigh the rarest of the terms by their inverse document frequency."""
    counts, total = fulltext.backend().document_counts(terms), Document.objects.count()
    rarest = sorted(filter(counts.__contains__, terms), key=counts.__getitem__)[:_RAREST_WORDS]
    return {term: max(_LEAST_WEIGHT, log((total + 1) / (counts[term] + 0.5))) for term in rarest}


def _coverage(document: Document, weights: Mapping[str, float]) -> float:
    """Return the weighted share of the terms that the document has. Unlike a rank, it can be held to a threshold."""
    terms = f"{document.title_terms} {document.summary_terms} {document.text_terms}".split()
    return sum(weights[term] for term in weights.keys() & terms) / (sum(weights.values()) or 1)


def _compare(rejection: Rejection, operator: str, idea: float, code: Code | None) -> Similar:
    theirs = rejection.revision.fingerprint if rejection.revision else None
    is_same = bool(code and theirs and code.digest == theirs.code)
    resemblance = fingerprint.resemblance(code.sketch, theirs.sketch) if code and theirs else 0
    reasons = {
        "same code": is_same,
        "similar code": not is_same and resemblance >= _SIMILAR_CODE,
        "similar hypothesis": idea >= _SIMILAR_IDEA,
        "same operator": not set(operators.belongs_to(operator)).isdisjoint(
            each for name in rejection.document.operators for each in operators.belongs_to(name)
        ),
    }
    score = (
        10 * is_same + 2 * resemblance**2 + 2 * idea + (reasons["same operator"] + (rejection.operator == operator)) / 2
    )
    score -= _BEHIND_OUR_OWN * rejection.is_shipped
    if rejection.is_out_of_scope:  # Its idea was never tried.
        reasons = {"same code": is_same}
    return Similar(rejection, is_same, [reason for reason, applies in reasons.items() if applies], score)
