"""Finds past rejections that resemble a claim or a kernel."""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

from kernels import operators
from portal.rejections import fingerprint, holds, queries
from portal.rejections.fingerprint import Code
from portal.rejections.models import Rejection
from portal.reviews.models import Review, Revision
from portal.search import coverage, fulltext, language, question, tags
from portal.search.models import Document
from portal.search.queries import Filters

SHOWN = 5
_CANDIDATES = 30
_SIMILAR_CODE, _SIMILAR_IDEA, _SIMILAR_IDEA_FOR_THE_OPERATOR = 0.6, 0.35, 0.3
_WORDS_FOR_AN_IDEA, _RAREST_WORDS = 4, 10
_FOR_A_NAME = 2
_BEHIND_OUR_OWN = 0.4
"""One of the field's rejections must be this much closer to come before one that was measured or recorded here."""
_MENDED_SINCE = 0.4
"""So must a revision's whose review was accepted in the end, since the idea was not at fault."""


@dataclass(frozen=True)
class Similar:
    rejection: Rejection
    is_same_code: bool
    reasons: list[str]
    score: float

    @property
    def is_close(self) -> bool:
        """True if it has more in common with the claim than its operator."""
        return self.reasons != ["same operator"]


@dataclass(frozen=True)
class _Idea:
    """The telling terms of a claim, with their weights."""

    asked: question.Question
    weights: dict[str, float]
    confidence: float

    @classmethod
    def of(cls, text: str, operator: str) -> Self:
        """Keep the rarest terms but its operator's own. The field's names count for more than other words."""
        asked, own = question.parse(text, as_typed=True), language.canonical(operator)
        asked, names = replace(asked, terms=[term for term in asked.terms if term != own]), language.lexicon().names
        weighed = [
            (term, weight * (_FOR_A_NAME if term in names else 1)) for term, weight in coverage.weights(asked).items()
        ]
        weights = dict(sorted(weighed, key=lambda each: -each[1])[:_RAREST_WORDS])
        # Words that no document has count against a match, and a word or two is not yet an idea.
        confidence = 2 * len(weights) / max(min(len(asked.terms), 2 * _RAREST_WORDS), _WORDS_FOR_AN_IDEA)
        return cls(asked, weights, min(1, confidence))

    def share_in(self, document: Document) -> float:
        """Return how much of the idea the rejection has. What it tried counts for more than what it concluded."""
        tried = f"{document.title_terms} {document.summary_terms}"
        shares = (
            coverage.share(terms, self.asked, self.weights) for terms in (tried, f"{tried} {document.text_terms}")
        )
        return self.confidence * fmean(shares)


def to_claim(operator: str, text: str, code: Code | None = None, exclude: Revision | None = None) -> list[Similar]:
    """Return the rejections closest to a claim, the closest first. `text` is its title and hypothesis."""
    operator = operator.replace("\0", "")
    parts = operators.belongs_to(operator) if operator else ()
    idea = _Idea.of(text, operator)
    rejected = Filters(kind=Document.Kind.REJECTION)
    searches = [(replace(rejected, operator=part), list(idea.weights)) for part in ("", *parts)]
    searches.append((Filters(), tags.of_code(code.sketch) if code else []))
    best = fulltext.backend().best
    candidates = [pk for filters, wanted in searches if wanted for pk in best(filters.documents(), wanted, _CANDIDATES)]

    others = queries.rejections().select_related("revision__fingerprint", "revision__review", "document")
    others = others.order_by("is_shipped", "-pk")
    others = others.defer("document__text", "document__words").exclude(revision=exclude) if exclude else others
    found = {*others.filter(document__in=candidates)}
    for part in parts:
        found.update((queries.about(part) & others)[:SHOWN])
    found.update(others.filter(revision__fingerprint__code=code.digest)[:SHOWN] if code else ())
    compared = (_compare(each, operator, idea.share_in(each.document), code) for each in found)
    similar = [each for each in compared if each.reasons]
    return sorted(similar, key=lambda each: (not each.is_close, -each.score, -each.rejection.pk))[:SHOWN]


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


def _compare(rejection: Rejection, operator: str, idea: float, code: Code | None) -> Similar:
    theirs = rejection.revision.fingerprint if rejection.revision else None
    is_same = bool(code and theirs and code.digest == theirs.code)
    resemblance = fingerprint.resemblance(code.sketch, theirs.sketch) if code and theirs else 0
    parts = {part for name in rejection.document.operators for part in operators.belongs_to(name)}
    own = set(operators.belongs_to(operator))
    is_same_operator = not parts.isdisjoint(own)
    reasons = {
        "same code": is_same,
        "similar code": not is_same and resemblance >= _SIMILAR_CODE,
        "similar hypothesis": idea >= (_SIMILAR_IDEA_FOR_THE_OPERATOR if is_same_operator else _SIMILAR_IDEA),
        "same operator": is_same_operator,
    }
    score = 10 * is_same + 2 * resemblance**2 + 3 * idea - _BEHIND_OUR_OWN * rejection.is_shipped
    score += 0.7 * is_same_operator + 0.4 * len(parts & own) / len(parts | own)
    if rejection.revision and rejection.revision.review.state == Review.State.ACCEPTED:
        score -= _MENDED_SINCE
    if rejection.is_out_of_scope:  # Its idea was never tried.
        reasons = {"same code": is_same}
    return Similar(rejection, is_same, [reason for reason, applies in reasons.items() if applies], score)
