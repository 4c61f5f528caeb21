"""Updates the query planner's statistics after rows were written in bulk."""

from django.db import connection


def analyze() -> None:
    """Run ANALYZE on PostgreSQL, for a transaction that goes on to read many rows that it has written.

    Autovacuum cannot see those rows, and may record their tables as empty. The planner then nests full scans, and one
    page takes many minutes.
    """
    if connection.vendor == "postgresql":
        tables = map(connection.ops.quote_name, sorted(connection.introspection.django_table_names()))
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE {', '.join(tables)}")
