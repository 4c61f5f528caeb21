"""How many documents have a term. Rare terms are counted when asked for, and common ones now and then."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import Count

from portal.search.models import Document, Frequency, Posting

ALL = ""
"""Stands for every document."""
COMMON = 500
_GROWTH = 1.05


def of(terms: Iterable[str]) -> dict[str, int]:
    """With `ALL`, and without those that no document has."""
    wanted = {*terms, ALL}
    counts = dict(Frequency.objects.filter(term__in=wanted).values_list("term", "documents"))
    rare = Posting.objects.filter(term__in=wanted - counts.keys() | {ALL})
    counts |= dict(rare.values_list("term").annotate(Count("document")))
    return counts if ALL in counts else counts | {ALL: Document.objects.count()}


def recount_if_due() -> None:
    """It reads the whole index, so only when that has grown by a twentieth."""
    total, last = Document.objects.count(), Frequency.objects.filter(term=ALL).first()
    if total < COMMON or (last and total < last.documents * _GROWTH):
        return
    counted = Posting.objects.values_list("term").annotate(documents=Count("document")).filter(documents__gte=COMMON)
    rows = [Frequency(term=term, documents=count) for term, count in sorted([(ALL, total), *counted])]
    with transaction.atomic():
        Frequency.objects.all().delete()
        Frequency.objects.bulk_create(rows, ignore_conflicts=True)
