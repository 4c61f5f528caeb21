"""Runs a search, for the pages, the API and the command alike."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple

from django.db.models import QuerySet

from portal.search import coverage, fulltext, language, question, tags
from portal.search.models import Document
from portal.search.snippets import Part, snippet

Kind = Document.Kind

MAX_RANKED = 1000
_BOOST = {Kind.ARTICLE: 1.3, Kind.REJECTION: 1.15, Kind.REVIEW: 1.0, Kind.COMMENT: 0.8}
_BOOST_FOR_ATTEMPTS = _BOOST | {Kind.REJECTION: 4.6}
_BOOST_FOR_THE_FIELD = 0.7
"""The field's many rejections must not bury the team's own."""
_FOR_ANY_WORD = 0.4
_CUTOFF = 0.08
"""A document with less than this share of the best score has only a stray word in common with the question."""
_FIRST = 3
_MAX_TERMS = 24
_BATCH = 500


@dataclass(frozen=True)
class Filters:
    """Narrows a search. A value may have any spelling, and an empty one lets everything through."""

    kind: str = ""
    operator: str = ""
    hardware: str = ""
    model: str = ""
    dtype: str = ""
    cause: str = ""
    rung: str = ""
    source: str = ""
    conclusion: str = ""
    """The value "lacking" selects the rejections that nobody has concluded."""
    since: date | None = None
    until: date | None = None

    def documents(self, phrases: Sequence[Sequence[str]] = ()) -> QuerySet[Document]:
        """Return the documents that pass the filters and have all the phrases."""
        facets = asdict(self)
        columns = {"kind": facets.pop("kind"), "date__gte": facets.pop("since"), "date__lte": facets.pop("until")}
        documents = Document.objects.filter(**{lookup: value for lookup, value in columns.items() if value})
        required = [tags.of_filter(name, value) for name, value in facets.items() if value]
        for phrase in phrases:  # The index has only stems, so it narrows down the texts that are then checked.
            required += [span.term for word in phrase for span in language.spans([word])]
            documents = documents.filter(words__contains=f" {' '.join(phrase)} ")
        return fulltext.backend().having_all(documents, required[:_MAX_TERMS]) if required else documents


@dataclass(frozen=True)
class Hit:
    document: Document
    snippet: list[Part]


@dataclass(frozen=True)
class Results:
    """The hits of a search, in order. Only the slice that is asked for is loaded, which suits a Paginator."""

    question: question.Question
    ids: "list[int] | QuerySet[Document, int]"
    is_cut: bool = False
    """True if more documents may have matched than were ranked."""
    last: Sequence[int] = ()
    """These follow `ids`."""

    def count(self) -> int:
        return self._leading + len(self.last)

    @cached_property
    def _leading(self) -> int:
        return len(self.ids) if isinstance(self.ids, list) else self.ids.count()

    def __len__(self) -> int:
        return self.count()

    def __getitem__(self, part: slice) -> list[Hit]:
        start, stop, _ = part.indices(len(self))
        last = self.last[max(start - self._leading, 0) : max(stop - self._leading, 0)]
        return self._hits([*self.ids[start:stop], *last])

    def __iter__(self) -> Iterator[Hit]:
        ids = [*self.ids, *self.last]
        for start in range(0, len(ids), _BATCH):
            yield from self._hits(ids[start : start + _BATCH])

    def _hits(self, ids: list[int]) -> list[Hit]:
        related = Document.objects.select_related("rejection__revision__review", "rejection__concluded_by")
        documents = related.defer("words", "text_terms").in_bulk(ids)
        terms, phrases = set(self.question.all_terms), self.question.phrases
        return [Hit(documents[pk], snippet(documents[pk].text, terms, phrases)) for pk in ids]


def search(text: str, filters: Filters | None = None, *, as_typed: bool = False) -> Results:
    """Find the best documents, or with no words the newest, and then the field's rejections.

    A review is listed once, by its best document, unless one kind of document is asked for. Its rejection takes the
    place of the review itself if it has all the words. The best article is among the first three and, if there is room,
    the best rejection with all the words. `as_typed` corrects no typo.
    """
    asked, filters = question.parse(text, as_typed=as_typed), filters or Filters()
    documents = filters.documents(asked.phrases)
    if not asked.terms:
        newest = documents.order_by("-day", "-pk").values_list("pk", flat=True)
        shipped = list(newest.filter(rejection__is_shipped=True))
        return Results(asked, newest.exclude(pk__in=shipped), last=shipped)

    wanted = _with_operators(asked) if asked.asks_for_attempts else asked
    matches = _matches(documents, wanted)
    cutoff = _CUTOFF * matches[0].score if matches and not asked.phrases else 0
    firsts: dict[object, _Match] = {}
    for match in (each for each in matches if each.score >= cutoff):
        group = match.review if match.review and not filters.kind else (match.kind, match.pk)
        if firsts.setdefault(group, match).kind == Kind.REVIEW and match.kind == Kind.REJECTION and match.is_complete:
            firsts[group] = match
    ids = [match.pk for match in firsts.values()]
    rejected = [match.pk for match in firsts.values() if match.kind == Kind.REJECTION and match.is_complete]
    ids = _among_the_first(ids, rejected[:1])
    # Articles are long, which ranking counts against them, so hundreds of short reviews would bury the best one.
    articles = [] if filters.kind else [match.pk for match in _matches(documents.filter(kind=Kind.ARTICLE), wanted)]
    return Results(
        asked, _among_the_first(ids, articles[:1]), len(matches) == MAX_RANKED and matches[-1].score >= cutoff
    )


def _among_the_first(ids: list[int], wanted: list[int]) -> list[int]:
    return list(dict.fromkeys([*ids[: _FIRST - 1], *wanted, *ids]))


class _Match(NamedTuple):
    score: float
    pk: int
    kind: str
    review: int | None
    is_complete: bool


def _matches(documents: QuerySet[Document], asked: question.Question) -> list[_Match]:
    """Rank the documents by the database's score, by their kind, and by how much of the question they answer."""
    scores = fulltext.backend().best(documents, asked.all_terms[:_MAX_TERMS], MAX_RANKED)
    boost, weights = _BOOST_FOR_ATTEMPTS if asked.asks_for_attempts else _BOOST, coverage.weights(asked)
    found = Document.objects.filter(pk__in=scores).order_by("pk")
    rows = found.values_list("pk", "kind", "review_id", "rejection__is_shipped", *Document.TERMS)
    matches = []
    for pk, kind, review, is_shipped, *terms in rows:
        share = coverage.share(" ".join(terms), asked, weights)
        score = scores[pk] * boost[Kind(kind)] * (_FOR_ANY_WORD + share) ** 2
        matches.append(_Match(score * (_BOOST_FOR_THE_FIELD if is_shipped else 1), pk, kind, review, share == 1))
    return sorted(matches, reverse=True)


def _with_operators(asked: question.Question) -> question.Question:
    """Let the operators of the best article nearly answer, since a rejection may have none of the words typed."""
    best = [match.pk for match in _matches(Document.objects.filter(kind=Kind.ARTICLE), asked)[:1]]
    names = Document.objects.filter(pk__in=best).values_list("operators", flat=True).first() or []
    ways = [[language.canonical(name)] for name in names]
    return replace(asked, near={term: [*near, *ways] for term, near in asked.near.items()})
