"""Takes a snapshot of the whole database as a SQLite file, and loads one. The migrations define the tables."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model
from psycopg import Error as PostgresError

from portal.backups import BackupError

_FILE = "backup"
_MADE_BY_MIGRATING = ("auth.Permission", "contenttypes.", "search.")
_UNSENT = ("people_keptform", "site_receipt", "bundles_upload")


def snapshot(path: Path, on_start: Callable[[], None] = lambda: None) -> None:
    """Copy the database as it is at one instant, while others go on writing. `on_start` is called just after it."""
    if connection.vendor == "sqlite":
        with closing(sqlite3.connect(connection.settings_dict["NAME"])) as live, closing(sqlite3.connect(path)) as copy:
            live.execute("BEGIN")
            live.execute("SELECT count(*) FROM sqlite_master").fetchall()
            on_start()
            live.backup(copy)
            copy.execute("PRAGMA journal_mode=DELETE")  # One file, with no log beside it.
        return
    with transaction.atomic(), _opened(path) as file:
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        applied = list(MigrationRecorder(connection).applied_migrations())
        on_start()
        models, recorder = _models(connection), MigrationRecorder(file)
        for app, name in applied:
            recorder.record_applied(app, name)
        with file.schema_editor() as editor:  # It adds the indexes as it ends, which is quickest.
            for model in models:
                if not model._meta.auto_created:
                    editor.create_model(model)
            for model in models:
                _copy(model, connection, file)


def drop_unsent(path: Path) -> None:
    """Erase a snapshot's forms that wait to be sent or confirmed. A backup would keep them for longer than promised."""
    with closing(sqlite3.connect(path, isolation_level=None)) as copy:
        copy.execute("PRAGMA secure_delete=ON")
        for (table,) in copy.execute("SELECT name FROM sqlite_master").fetchall():
            if table in _UNSENT:
                copy.execute(f"DELETE FROM {table}")


def check(path: Path) -> None:
    """Raises BackupError unless the file is a sound database that this release can open."""
    try:
        with _opened(path) as file, file.cursor() as cursor:
            cursor.execute("PRAGMA quick_check")
            if (finding := cursor.fetchone()[0]) != "ok":
                raise DatabaseError(finding)
            if not _models(file):
                raise DatabaseError("it has none of Headroom's tables")
    except DatabaseError as error:
        raise BackupError(f"The backup's database is damaged: {error}.") from None


def load(path: Path) -> None:
    """Replace all rows of PostgreSQL by the file's, or none. Both must have had the same migrations."""
    with transaction.atomic(), _opened(path) as file, connection.cursor() as cursor:
        models = _models(file)
        for statement in connection.ops.sql_flush(no_style(), [model._meta.db_table for model in models]):
            cursor.execute(statement)
        for model in models:
            try:
                _copy(model, file, connection)
            except (DatabaseError, PostgresError) as error:
                raise BackupError(f"PostgreSQL refused a row of {model._meta.db_table}: {error}") from None
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def has_data() -> bool:
    """Tell whether the database holds any rows beyond those that `migrate` creates."""
    return any(
        model._base_manager.exists()
        for model in _models(connection)
        if not model._meta.label.startswith(_MADE_BY_MIGRATING)
    )


def _models(database: BaseDatabaseWrapper) -> list[type[Model]]:
    """Return the models as the database's applied migrations define them, which may be short of this release's."""
    loader = MigrationLoader(database)
    if unknown := sorted(set(loader.applied_migrations) - set(loader.disk_migrations)):
        raise BackupError(f"The data is from a later release, with the migration {'.'.join(unknown[-1])}. Upgrade.")
    applied = [key for key in loader.applied_migrations if key in loader.graph.nodes]
    found = loader.project_state(applied).apps.get_models(include_auto_created=True) if applied else []
    return [model for model in found if model._meta.managed and not model._meta.proxy]


def _copy(model: type[Model], source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> None:
    """Copy a table's rows directly, since `save` would stamp new dates and send signals."""
    fields = [field for field in model._meta.local_concrete_fields if not field.generated]
    stored = model._base_manager.using(source.alias).order_by("pk").values_list(*(field.attname for field in fields))
    rows = (
        [field.get_db_prep_save(value, target) for field, value in zip(fields, row, strict=True)]
        for row in stored.iterator(500)
    )
    _insert(target, model._meta.db_table, [str(field.column) for field in fields], rows)


def _insert(target: BaseDatabaseWrapper, table: str, columns: Sequence[str], rows: Iterator[list[Any]]) -> None:
    into = f"{target.ops.quote_name(table)} ({', '.join(map(target.ops.quote_name, columns))})"
    with target.cursor() as cursor:
        if target.vendor == "sqlite":
            cursor.executemany(f"INSERT INTO {into} VALUES ({', '.join(['%s'] * len(columns))})", rows)  # type: ignore[arg-type]
        else:
            with cursor.copy(f"COPY {into} FROM STDIN") as copy:
                for row in rows:  # An earlier release let NUL into SQLite, and PostgreSQL cannot hold it.
                    copy.write_row([each.replace("\0", "\ufffd") if isinstance(each, str) else each for each in row])


@contextmanager
def _opened(path: Path) -> Iterator[BaseDatabaseWrapper]:
    described = {DEFAULT_DB_ALIAS: {"ENGINE": "django.db.backends.sqlite3", "NAME": path}}
    connections.settings[_FILE] = connections.configure_settings(described)[DEFAULT_DB_ALIAS]
    try:
        yield connections[_FILE]
    finally:
        connections[_FILE].close()
        del connections[_FILE], connections.settings[_FILE]
