from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0005_fleet"),
    ]

    operations = [
        migrations.AddField(
            model_name="runner",
            name="card",
            field=models.JSONField(null=True),
        ),
    ]
