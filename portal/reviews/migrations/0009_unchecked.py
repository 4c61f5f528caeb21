from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reviews", "0008_baselines"),
    ]

    operations = [
        migrations.AddField(
            model_name="revision",
            name="unchecked",
            field=models.TextField(blank=True, default=""),
        ),
    ]
