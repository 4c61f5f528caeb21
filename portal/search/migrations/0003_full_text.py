"""Replaces the tables of postings with columns of terms. The full-text index over them is made after `migrate`."""

from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def drop_index(apps: StateApps, editor: BaseDatabaseSchemaEditor) -> None:
    """Drop the full-text index, since the columns that it covers cannot be dropped before it."""
    if editor.connection.vendor == "postgresql":
        editor.execute("ALTER TABLE search_document DROP COLUMN IF EXISTS vector")
        return
    for trigger in ("search_insert", "search_update", "search_delete"):
        editor.execute(f"DROP TRIGGER IF EXISTS {trigger}")
    for table in ("search_fts_terms", "search_fts"):
        editor.execute(f"DROP TABLE IF EXISTS {table}")


class Migration(migrations.Migration):
    dependencies = [("search", "0002_scale")]

    operations = [
        migrations.DeleteModel("Frequency"),
        migrations.DeleteModel("Posting"),
        migrations.AddField("document", "title_terms", models.TextField(default="")),
        migrations.AddField("document", "summary_terms", models.TextField(default="")),
        migrations.AddField("document", "text_terms", models.TextField(default="")),
        migrations.AddField("document", "tags", models.TextField(default="")),
        migrations.AddIndex("document", models.Index(fields=["kind", "day", "id"], name="document_kind_day")),
        migrations.RunPython(migrations.RunPython.noop, drop_index),
    ]
