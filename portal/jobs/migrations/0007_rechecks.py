from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0006_runner_gpu"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="is_recheck",
            field=models.BooleanField(default=False),
        ),
    ]
