"""The database's own full-text search, behind one interface: FTS5 on SQLite, and `tsvector` on PostgreSQL.

Both index four columns of `Document`, which hold terms that `language` has already stemmed and normalised.
"""

from collections.abc import Sequence
from typing import Protocol

from django.db import connection
from django.db.models import QuerySet

from portal.search.fulltext import postgresql, sqlite
from portal.search.models import Document


class Backend(Protocol):
    def install(self) -> None:
        """Create and fill the index if it is missing."""

    def having_all(self, documents: QuerySet[Document], terms: Sequence[str]) -> QuerySet[Document]:
        """Narrow `documents` to those that have every one of the terms."""

    def best(self, documents: QuerySet[Document], terms: Sequence[str], limit: int) -> dict[int, float]:
        """Rank those of `documents` that have any of the terms, and return the best scores by id."""

    def document_counts(self, terms: Sequence[str]) -> dict[str, int]:
        """Count the documents that have each term, leaving out the terms that none has."""


def backend() -> Backend:
    return sqlite if connection.vendor == "sqlite" else postgresql
