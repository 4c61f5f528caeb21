"""A generated `tsvector` column on `search_document`, with a GIN index, ranked by `ts_rank`."""

from collections import defaultdict
from collections.abc import Sequence
from math import log2

from django.contrib.postgres.search import SearchQuery, SearchRank, SearchVectorField
from django.db import connection, transaction
from django.db.models import QuerySet, Value
from django.db.models.expressions import RawSQL

from portal.search.models import Document

_VECTOR = RawSQL("vector", [], output_field=SearchVectorField())
"""The column is no field of the model, since SQLite and backups have no such thing."""
_WEIGHTS = [0.1, 0.5, 0.8, 1.0]
"""The weights of D, C, B and A. With the defaults, common words in a title would outweigh a rare one in a text."""
_DIVIDE_BY_LOG_LENGTH = 1
_SCHEMA = """
    ALTER TABLE search_document ADD COLUMN vector tsvector GENERATED ALWAYS AS (
        setweight(to_tsvector('simple', title_terms), 'A')
        || setweight(to_tsvector('simple', summary_terms), 'B')
        || setweight(to_tsvector('simple', text_terms), 'C')
        || to_tsvector('simple', tags)
    ) STORED;
    CREATE INDEX document_vector ON search_document USING gin (vector);
"""


@transaction.atomic
def install() -> None:
    with connection.cursor() as cursor:
        if "document_vector" not in connection.introspection.get_constraints(cursor, "search_document"):
            cursor.execute(_SCHEMA)


def having_all(documents: QuerySet[Document], terms: Sequence[str]) -> QuerySet[Document]:
    return documents.alias(vector=_VECTOR).filter(vector=_query("&", terms))


def best(documents: QuerySet[Document], terms: Sequence[str], limit: int) -> dict[int, float]:
    """Weigh each term's rank by its rarity, since to `ts_rank` alone "kernel" says as much as "yarn"."""
    total, by_rarity = Document.objects.count(), defaultdict(list)
    for term, count in document_counts(terms).items():
        by_rarity[round(log2(1 + total / count))].append(term)
    # Each call reads the whole vector, so terms of like rarity share one. It returns their mean.
    ranks = (
        SearchRank(_VECTOR, _query("|", group), _WEIGHTS, _DIVIDE_BY_LOG_LENGTH) * (rarity * len(group))
        for rarity, group in by_rarity.items()
    )
    ranked = documents.alias(vector=_VECTOR).filter(vector=_query("|", terms)).annotate(score=sum(ranks, Value(0.0)))
    return dict(ranked.order_by("-score", "-pk").values_list("pk", "score")[:limit])


def document_counts(terms: Sequence[str]) -> dict[str, int]:
    count = "SELECT count(*) FROM search_document WHERE vector @@ plainto_tsquery('simple', term)"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT term, ({count}) FROM unnest(%s::text[]) AS term", [list(terms)])
        return {term: documents for term, documents in cursor.fetchall() if documents}


def _query(operator: str, terms: Sequence[str]) -> SearchQuery:
    """Join terms in `tsquery`'s syntax. They hold only letters and digits, so none is an operator."""
    return SearchQuery(f" {operator} ".join(terms), config="simple", search_type="raw")
