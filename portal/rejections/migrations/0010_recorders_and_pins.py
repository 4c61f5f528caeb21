"""Notes who recorded each rejection from elsewhere, and which pins on imported rejections are this team's."""

from typing import Any

from django.db import migrations, models


def fill(apps: Any, schema_editor: Any) -> None:
    rejections = apps.get_model("rejections", "Rejection").objects
    rejections.filter(revision=None).update(recorded_by=models.F("concluded_by"))
    pinned = rejections.filter(revision__review__origin__isnull=False, pinned_by__isnull=False)
    pinned.filter(pinned_by__origins=None).update(edited=["pinned_by_id"])


class Migration(migrations.Migration):
    dependencies = [("rejections", "0009_from_the_field")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
