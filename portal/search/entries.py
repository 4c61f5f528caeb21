"""Makes the index entry of an article, a review, a comment or a rejection."""

import hashlib

from django.urls import reverse

from kernels.manifest import Claim
from knowledge.catalog import Article
from knowledge.markup import Document as Markup
from portal.rejections.models import Rejection
from portal.reviews.models import Comment, Review, Revision
from portal.search import language
from portal.search.index import Entry
from portal.search.models import Document
from portal.targets.queries import find_target

Kind = Document.Kind


def version_of(article: Article) -> str:
    return language.lexicon().version + hashlib.sha256(article.model_dump_json().encode()).hexdigest()[:12]


def of_article(article: Article) -> Entry:
    markup = Markup(article.markdown)
    document = Document(
        kind=Kind.ARTICLE,
        key=article.slug,
        version=version_of(article),
        title=article.title,
        url=reverse("article", args=[article.slug]),
        operators=list(article.operators),
        text=f"{article.summary} Read it {article.when}.\n{markup.text()}",
    )
    return Entry(document, " ".join([article.summary, article.when, *(each.text for each in markup.headings())]))


def of_review(review: Review) -> Entry:
    revisions, claim = sorted(review.revisions.all(), key=lambda each: -each.number), _latest_claim(review)
    passages = [claim.hypothesis, claim.evidence, claim.risks, claim.falsifier]
    for revision in revisions:
        passages += [revision.hypothesis, revision.title, revision.decision.conclusion if revision.decision else ""]
    facets = _facets(claim)
    text = "\n".join(
        [*(each for each in dict.fromkeys(passages) if each and each != review.title), _facet_line(facets)]
    )
    document = _review_document(review, Kind.REVIEW, review.pk, review.get_absolute_url(), text)
    document.date = review.created_at.date()
    return Entry(document, claim.hypothesis, facets)


def of_comment(comment: Comment) -> Entry:
    document = _review_document(comment.review, Kind.COMMENT, comment.pk, comment.get_absolute_url(), comment.body)
    document.date = comment.created_at.date()
    return Entry(document, facets=_facets(_latest_claim(comment.review)))


def of_rejection(rejection: Rejection) -> Entry:
    revision, cause = rejection.revision, rejection.get_cause_display()
    facets = {"model": rejection.model, "hardware": rejection.hardware, "dtype": rejection.dtype}
    retry = rejection.retry_when and f"Worth retrying when: {rejection.retry_when}"
    passages = [rejection.conclusion, rejection.hypothesis, rejection.figures, retry, rejection.finding]
    origin = (rejection.rung, rejection.get_outcome_display(), rejection.project, rejection.thread)
    passages.append(" · ".join(filter(None, (cause, *origin))))
    document = Document(
        kind=Kind.REJECTION,
        key=str(rejection.pk),
        rejection=rejection,
        review_id=revision.review_id if revision else None,
        date=rejection.created_at.date(),
        title=rejection.title,
        url=rejection.get_absolute_url(),
        operators=list(dict.fromkeys([*_with_parts(rejection.operator), *rejection.also])),
        text="\n".join(filter(None, [*passages, _facet_line(facets)])),
    )
    facets |= {"cause": rejection.cause, "rung": rejection.rung, "source": rejection.source}
    imported = revision and revision.is_imported
    facets["conclusion"] = "lacking" if rejection.is_draft and rejection.stands and not imported else ""
    summary = f"{cause}, {language.CAUSE_WORDS.get(rejection.cause, '')}. {rejection.hypothesis}"
    return Entry(document, summary, facets, revision.fingerprint.sketch if revision else ())


def _review_document(review: Review, kind: Kind, key: int, url: str, text: str) -> Document:
    latest = _latest(review)
    named = latest.manifest.operators if latest else [review.operator]
    operators = list(dict.fromkeys(part for operator in named for part in _with_parts(operator)))
    return Document(
        kind=kind, key=str(key), review_id=review.pk, title=review.title, url=url, operators=operators, text=text
    )


def _with_parts(operator: str) -> list[str]:
    return list(dict.fromkeys([operator, *operator.split("+")]))


def _latest(review: Review) -> Revision | None:
    return max(review.revisions.all(), key=lambda each: each.number, default=None)


def _latest_claim(review: Review) -> Claim:
    latest = _latest(review)
    return latest.manifest.claim if latest else review.filed_claims.latest("pk").claim


def _facets(claim: Claim) -> dict[str, str]:
    target = find_target(claim.target)
    return {"model": target.model.label, "hardware": target.hardware.kind, "dtype": target.dtype}


def _facet_line(facets: dict[str, str]) -> str:
    return " · ".join(filter(None, facets.values()))
