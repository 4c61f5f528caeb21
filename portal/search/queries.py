"""Searching, for pages, the API and the command alike."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date

from portal.search import frequencies, index, language, question, ranking
from portal.search.listing import Listing
from portal.search.models import Document
from portal.search.shortlist import FEWEST, Scope, shortlist
from portal.search.snippets import Part, snippet

MAX_RANKED = 1000
_TAIL = 0.08
"""Of the best score. What lies below has only a stray word in common with the question."""
_FOR_ATTEMPTS = 4
_QUOTED_TERMS = 6
_BATCH = 500


@dataclass(frozen=True)
class Filters:
    """Any spelling will do. An empty one lets everything through."""

    kind: str = ""
    operator: str = ""
    hardware: str = ""
    model: str = ""
    dtype: str = ""
    cause: str = ""
    rung: str = ""
    conclusion: str = ""
    """Or "lacking", for rejections that nobody has concluded."""
    since: date | None = None
    until: date | None = None

    def scope(self, phrases: Sequence[Sequence[str]] = ()) -> Scope:
        named = asdict(self)
        since, until = named.pop("since"), named.pop("until")
        facets = [index.facet(name, value) for name, value in named.items() if value]
        # With a phrase's own terms, the index narrows down the texts that have to be read.
        quoted = [span.term for phrase in phrases for word in phrase for span in language.spans([word])]
        return Scope((), tuple(map(tuple, phrases)), since, until).requiring(*facets, *quoted[:_QUOTED_TERMS])


@dataclass(frozen=True)
class Hit:
    document: Document
    snippet: list[Part]


@dataclass(frozen=True)
class Results:
    """Best first. Only a slice is loaded, so it can be given to a Paginator."""

    question: question.Question
    ids: Sequence[int] | Listing
    is_cut: bool = False
    """Whether more documents may have matched than were ranked, or counted."""

    def count(self) -> int:
        return len(self.ids)

    def __len__(self) -> int:
        return self.count()

    def __getitem__(self, part: slice) -> list[Hit]:
        return self._hits(list(self.ids[part]))

    def __iter__(self) -> Iterator[Hit]:
        ids = list(self.ids)
        for start in range(0, len(ids), _BATCH):
            yield from self._hits(ids[start : start + _BATCH])

    def _hits(self, ids: list[int]) -> list[Hit]:
        related = Document.objects.select_related("rejection__revision__review", "rejection__concluded_by")
        documents, terms = related.defer("words").in_bulk(ids), {*self.question.terms, *self.question.hints}
        return [Hit(documents[pk], snippet(documents[pk].text, terms, self.question.phrases)) for pk in ids]


def search(text: str, filters: Filters | None = None, reach: int | None = None) -> Results:
    """A review is listed once, by its best document, unless one kind is asked for. With no words, the newest first.

    Such a list need not be counted past `reach`.
    """
    asked, filters = question.parse(text), filters or Filters()
    scope = filters.scope(asked.phrases)
    if not asked.terms:
        listing = Listing(scope, reach)
        return Results(asked, listing, listing.is_cut)

    counts = frequencies.of([*asked.terms, *asked.hints, *scope.terms])
    weights = ranking.importance(asked.terms, asked.hints, counts=counts)
    candidates = shortlist(list(weights), asked.terms, counts, scope)
    scores = {each.document: each.score for each in ranking.best(weights, candidates.where, MAX_RANKED)}
    rows = Document.objects.filter(pk__in=scores).values_list("pk", "kind", "review_id")
    subjects = {}
    for pk, kind, review in rows:
        subjects[pk] = ("review", review) if review and not filters.kind else (kind, pk)
        scores[pk] *= _FOR_ATTEMPTS if asked.asks_for_attempts and kind == Document.Kind.REJECTION else 1
    least, firsts = 0 if asked.phrases else _TAIL * max(scores.values(), default=0), dict[object, int]()
    for pk in sorted(scores, key=lambda pk: -scores[pk]):
        if scores[pk] >= least:
            firsts.setdefault(subjects[pk], pk)
    is_cut = len(scores) == MAX_RANKED and min(scores.values()) >= least
    return Results(asked, list(firsts.values()), is_cut or (len(scores) >= FEWEST and not candidates.is_whole))
