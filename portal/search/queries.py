"""Runs a search, for the pages, the API and the command alike."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property

from django.db.models import QuerySet

from portal.search import fulltext, index, language, question
from portal.search.models import Document
from portal.search.snippets import Part, snippet

Kind = Document.Kind

MAX_RANKED = 1000
_BOOST = {Kind.ARTICLE: 1.3, Kind.REJECTION: 1.15, Kind.REVIEW: 1.0, Kind.COMMENT: 0.8}
_BOOST_FOR_ATTEMPTS = _BOOST | {Kind.REJECTION: 4.6}
_BOOST_FOR_ALL_TERMS = 2
_BOOST_FOR_THE_FIELD = 0.6
"""The field's many rejections must not bury the team's own."""
_CUTOFF = 0.08
"""A document with less than this share of the best score has only a stray word in common with the question."""
_BEFORE_THE_ARTICLE = 2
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
        required = [index.tag(name, value) for name, value in facets.items() if value]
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
        terms, phrases = set(self.question.terms), self.question.phrases
        return [Hit(documents[pk], snippet(documents[pk].text, terms, phrases)) for pk in ids]


def search(text: str, filters: Filters | None = None) -> Results:
    """Find the best documents, or with no words the newest, and then the field's rejections.

    A review is listed once, by its best document, unless one kind of document is asked for. Its rejection takes the
    place of the review itself if it has all the words. The best article is among the first three.
    """
    asked, filters = question.parse(text), filters or Filters()
    documents = filters.documents(asked.phrases)
    if not asked.terms:
        newest = documents.order_by("-day", "-pk").values_list("pk", flat=True)
        shipped = list(newest.filter(rejection__is_shipped=True))
        return Results(asked, newest.exclude(pk__in=shipped), last=shipped)

    terms = asked.terms[:_MAX_TERMS]
    if asked.asks_for_attempts:  # A rejection may name its operator, and none of the words that were typed.
        for article in _best_article(Document.objects.all(), terms):
            terms = list(dict.fromkeys([*terms, *map(language.canonical, article.operators)]))
    scores = fulltext.backend().best(documents, terms, MAX_RANKED)
    boost, groups = _BOOST_FOR_ATTEMPTS if asked.asks_for_attempts else _BOOST, {}
    ranked = Document.objects.filter(pk__in=scores)
    complete = set(fulltext.backend().having_all(ranked, asked.terms[:_MAX_TERMS]).values_list("pk", flat=True))
    kinds = {}
    for pk, kind, review, is_shipped in ranked.values_list("pk", "kind", "review_id", "rejection__is_shipped"):
        kinds[pk] = kind
        scores[pk] *= boost[Kind(kind)] * (_BOOST_FOR_ALL_TERMS if pk in complete else 1)
        scores[pk] *= _BOOST_FOR_THE_FIELD if is_shipped else 1
        groups[pk] = ("review", review) if review and not filters.kind else (kind, pk)
    cutoff, firsts = 0 if asked.phrases else _CUTOFF * max(scores.values(), default=0), dict[object, int]()
    for pk in sorted(groups, key=lambda pk: (-scores[pk], -pk)):
        if scores[pk] >= cutoff:
            first = firsts.setdefault(groups[pk], pk)
            if kinds[first] == Kind.REVIEW and kinds[pk] == Kind.REJECTION and pk in complete:
                firsts[groups[pk]] = pk
    ids = list(firsts.values())
    # Articles are long, which ranking counts against them, so hundreds of short reviews would bury the best one.
    for article in [] if filters.kind else _best_article(documents, terms):
        ids = list(dict.fromkeys([*ids[:_BEFORE_THE_ARTICLE], article.pk, *ids]))
    return Results(asked, ids, len(scores) == MAX_RANKED and min(scores.values()) >= cutoff)


def _best_article(documents: QuerySet[Document], terms: Sequence[str]) -> QuerySet[Document]:
    """Return the best of the articles among `documents`, or none if none matches."""
    best = fulltext.backend().best(documents.filter(kind=Kind.ARTICLE), terms, 1)
    return Document.objects.filter(pk__in=best).only("operators")
