"""Past rejections that resemble a claim or a kernel."""

from dataclasses import dataclass

from portal.rejections import fingerprint, holds, queries
from portal.rejections.fingerprint import Code
from portal.rejections.models import Rejection
from portal.reviews.models import Review, Revision
from portal.search import frequencies, index, language, question, ranking
from portal.search.models import Document
from portal.search.shortlist import Scope, shortlist

SHOWN = 5
_CANDIDATES, _LOOKUPS = 30, 3000
_ALIKE_CODE, _ALIKE_IDEA = 0.6, 0.4
_WORDS_FOR_AN_IDEA, _TELLING_WORDS = 4, 10


@dataclass(frozen=True)
class Similar:
    rejection: Rejection
    is_same_code: bool
    reasons: list[str]
    score: float


def to_claim(operator: str, text: str, code: Code | None = None, but: Revision | None = None) -> list[Similar]:
    """The closest first. `text` is a title and a hypothesis."""
    operator = operator[: language.MAX_WORD].replace("\0", "")
    rejected = Scope((index.facet("kind", Document.Kind.REJECTION),))
    alike = rejected.requiring(index.facet("operator", operator))
    terms = [term for term in question.parse(text, literally=True).terms if term != operator]
    sketch = index.code_terms(code.sketch) if code else []
    counts = frequencies.of([*terms, *sketch, *alike.terms])
    weights = ranking.importance(terms, most=_TELLING_WORDS, counts=counts)

    def closest(weights: dict[str, int], scope: Scope) -> list[ranking.Scored]:
        return ranking.best(weights, shortlist([*weights], [*weights], counts, scope, _LOOKUPS).where, _CANDIDATES)

    # Words that no document has count against a match, and a word or two is not yet an idea.
    known = min(1, 2 * len(weights) / max(min(len(terms), 2 * _TELLING_WORDS), _WORDS_FOR_AN_IDEA))
    ideas = {each.document: each.coverage * known for scope in (rejected, alike) for each in closest(weights, scope)}
    by_code = closest(dict.fromkeys(sketch, 1), Scope())

    others = queries.rejections().select_related("revision__fingerprint", "document").order_by("-pk")
    others = others.defer("document__text", "document__words").exclude(revision=but) if but else others
    found = {*others.filter(document__in=[*ideas, *(each.document for each in by_code)])}
    found.update(others.filter(operator=operator)[:SHOWN])
    found.update(others.filter(revision__fingerprint__code=code.digest)[:SHOWN] if code else ())
    compared = (_compare(each, operator, ideas.get(each.document.pk, 0), code) for each in found)
    return sorted((each for each in compared if each.reasons), key=lambda each: (-each.score, -each.rejection.pk))[
        :SHOWN
    ]


def to_revision(revision: Revision) -> list[Similar]:
    own = holds.fingerprint_of(revision)
    return to_claim(
        revision.review.operator, f"{revision.title}. {revision.hypothesis}", Code(own.code, own.sketch), revision
    )


def to_review(review: Review) -> list[Similar]:
    """By its latest revision, or by a draft's claim."""
    if latest := review.revisions.order_by("number").last():
        return to_revision(latest)
    return to_claim(review.operator, f"{review.title}. {review.filed_claims.latest('pk').claim.hypothesis}")


def _compare(rejection: Rejection, operator: str, idea: float, code: Code | None) -> Similar:
    theirs = rejection.revision.fingerprint if rejection.revision else None
    is_same = bool(code and theirs and code.digest == theirs.code)
    resemblance = fingerprint.resemblance(code.sketch, theirs.sketch) if code and theirs else 0
    reasons = {
        "same code": is_same,
        "similar code": not is_same and resemblance >= _ALIKE_CODE,
        "similar hypothesis": idea >= _ALIKE_IDEA,
        "same operator": rejection.operator == operator,
    }
    score = 10 * is_same + 2 * resemblance**2 + 2 * idea + reasons["same operator"]
    if rejection.is_out_of_scope:  # Its idea was never tried.
        reasons = {"same code": is_same}
    return Similar(rejection, is_same, [reason for reason, applies in reasons.items() if applies], score)
