import django.core.serializers.json
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Address",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("collection", models.CharField(max_length=64)),
                ("model", models.CharField(max_length=64)),
                ("key", models.CharField(max_length=600)),
                ("number", models.BigIntegerField()),
                ("edits", models.JSONField(default=dict, encoder=django.core.serializers.json.DjangoJSONEncoder)),
            ],
            options={
                "verbose_name_plural": "addresses",
                "constraints": [
                    models.UniqueConstraint(fields=("collection", "model", "key"), name="one_address_a_thing")
                ],
            },
        ),
    ]
