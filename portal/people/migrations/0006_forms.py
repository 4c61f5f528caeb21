import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import portal.core.portable


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0005_mailed_digest"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="KeptForm",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("action", models.TextField()),
                ("page", models.TextField()),
                ("fields", portal.core.portable.VerbatimJSONField()),
                ("files", portal.core.portable.VerbatimJSONField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="kept_forms",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
    ]
