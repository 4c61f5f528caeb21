"""An FTS5 table over `search_document`, kept current by triggers and ranked by BM25."""

from collections.abc import Sequence

from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from portal.search.models import Document

_COLUMNS = "title_terms, summary_terms, text_terms, tags"
_WEIGHTS = "10, 4, 1, 1"
_ADD = f"""
    INSERT INTO search_fts (rowid, {_COLUMNS})
    VALUES (new.id, new.title_terms, new.summary_terms, new.text_terms, new.tags);"""
_REMOVE = f"""
    INSERT INTO search_fts (search_fts, rowid, {_COLUMNS})
    VALUES ('delete', old.id, old.title_terms, old.summary_terms, old.text_terms, old.tags);"""
_SCHEMA = {
    "search_fts": f"""VIRTUAL TABLE IF NOT EXISTS search_fts
        USING fts5({_COLUMNS}, content=search_document, content_rowid=id, tokenize=ascii)""",
    "search_fts_terms": "VIRTUAL TABLE IF NOT EXISTS search_fts_terms USING fts5vocab(search_fts, row)",
    "search_insert": f"TRIGGER IF NOT EXISTS search_insert AFTER INSERT ON search_document BEGIN {_ADD} END",
    "search_delete": f"TRIGGER IF NOT EXISTS search_delete AFTER DELETE ON search_document BEGIN {_REMOVE} END",
    "search_update": f"TRIGGER IF NOT EXISTS search_update AFTER UPDATE ON search_document BEGIN {_REMOVE} {_ADD} END",
}


@transaction.atomic
def install() -> None:
    """Create whatever is missing, and then fill the index anew.

    A migration could not do this once and for all: Django drops a table's triggers when it rebuilds the table, and a
    backup of PostgreSQL is a SQLite file with the models' tables alone.
    """
    with connection.cursor() as cursor:
        present = {name for (name,) in cursor.execute("SELECT name FROM sqlite_master").fetchall()}
        if not present.issuperset(_SCHEMA):
            for definition in _SCHEMA.values():
                cursor.execute(f"CREATE {definition}")
            cursor.execute("INSERT INTO search_fts (search_fts) VALUES ('rebuild')")


def having_all(documents: QuerySet[Document], terms: Sequence[str]) -> QuerySet[Document]:
    return documents.filter(pk__in=RawSQL("SELECT rowid FROM search_fts(%s)", [_query("AND", terms)]))


def best(documents: QuerySet[Document], terms: Sequence[str], limit: int) -> dict[int, float]:
    ids, values = documents.values("pk").query.sql_with_params()
    # The plus keeps SQLite from running the full-text query again for each id.
    within = f"WHERE +rowid IN ({ids})" if documents.query.has_filters() else ""
    ranked = f"SELECT rowid, -bm25(search_fts, {_WEIGHTS}) AS score FROM search_fts(%s) {within}"
    with connection.cursor() as cursor:
        cursor.execute(f"{ranked} ORDER BY score DESC, rowid DESC LIMIT %s", [_query("OR", terms), *values, limit])
        return dict(cursor.fetchall())


def document_counts(terms: Sequence[str]) -> dict[str, int]:
    placeholders = ", ".join(["%s"] * len(terms))
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT term, doc FROM search_fts_terms WHERE term IN ({placeholders})", terms)
        return dict(cursor.fetchall())


def _query(operator: str, terms: Sequence[str]) -> str:
    """Join terms in FTS5's syntax. They hold only letters and digits, so none can end its quotes."""
    return f" {operator} ".join(f'"{term}"' for term in terms)
