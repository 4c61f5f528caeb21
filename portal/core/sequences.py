"""Moves the counter from which a table's ids are taken. Django can only reset it to the last row."""

from django.db import connection
from django.db.models import Model


def skip_past(model: type[Model], number: int) -> None:
    """Make sure that the ids of new rows are greater than `number`."""
    values: dict[str, str | int] = {"table": model._meta.db_table, "number": number}
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(
                "SELECT setval(name, %(number)s) FROM pg_get_serial_sequence(%(table)s, 'id') AS name "
                "WHERE coalesce(pg_sequence_last_value(name::regclass), 0) < %(number)s",
                values,
            )
        else:  # A table that has never had a row has no counter yet.
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %(table)s AND seq < %(number)s", values)
            cursor.execute(
                "INSERT INTO sqlite_sequence SELECT %(table)s, %(number)s "
                "WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = %(table)s)",
                values,
            )
