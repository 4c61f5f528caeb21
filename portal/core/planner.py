"""Telling the database's planner about rows that were written in bulk."""

from django.db import connection


def analyze() -> None:
    """For a transaction that goes on to read many rows of its own.

    PostgreSQL's autovacuum cannot see them, and may record their tables as empty. The planner then nests full scans,
    and one page takes many minutes.
    """
    if connection.vendor == "postgresql":
        tables = map(connection.ops.quote_name, sorted(connection.introspection.django_table_names()))
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE {', '.join(tables)}")
