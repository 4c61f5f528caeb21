from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reviews", "0014_unclaimed_patches"),
    ]

    operations = [
        migrations.AlterField(
            model_name="review",
            name="operator",
            field=models.CharField(db_index=True, max_length=128),
        ),
    ]
