"""All documents within a scope, the newest first."""

from collections.abc import Iterator

from django.db.models import QuerySet

from portal.search import frequencies, ranking
from portal.search.models import Document, Posting
from portal.search.shortlist import Scope

_QUICK_TO_SORT = 1000


class Listing:
    """Their ids. A few are gathered from the rarest term and sorted; of many, the newest are met soon enough."""

    def __init__(self, scope: Scope, reach: int | None = None) -> None:
        """Where counting means checking one document after another, it stops past `reach`."""
        scope = scope.rarest_first(frequencies.of(scope.terms)) if len(scope.terms) > 1 else scope
        found, self.is_cut = Document.objects.filter(scope.on("search_document.id")), False
        if scope == Scope(scope.terms[:1]):  # An index alone has the count.
            self._count = (Posting.objects.filter(term=scope.terms[0]) if scope.terms else Document.objects).count()
            if scope.terms and self._count <= _QUICK_TO_SORT:
                found = Document.objects.filter(ranking.having(scope.terms[0], "pk"))
        else:
            ids = list(_matches(scope)[: reach and reach + 1])
            self._count, self.is_cut = len(ids[:reach]), len(ids) > len(ids[:reach])
            if len(ids) <= _QUICK_TO_SORT and not self.is_cut:
                found = Document.objects.filter(pk__in=ids)
        self._ids = found.order_by("-day", "-pk").values_list("pk", flat=True)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, part: slice) -> list[int]:
        return list(self._ids[part])

    def __iter__(self) -> Iterator[int]:
        return iter(self._ids)


def _matches(scope: Scope) -> "QuerySet[Posting, int] | QuerySet[Document, int]":
    if scope.terms:
        rarest, rest = scope.split()
        return Posting.objects.filter(rest.on(), term=rarest).order_by("-document").values_list("document", flat=True)
    dates = {lookup: day for lookup, day in (("date__gte", scope.since), ("date__lte", scope.until)) if day}
    quoted = Scope(phrases=scope.phrases).on("search_document.id")
    return Document.objects.filter(quoted, **dates).values_list("pk", flat=True)
