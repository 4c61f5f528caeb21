from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("rejections", "0007_rung_choices"),
    ]

    operations = [
        migrations.AlterField(
            model_name="rejection",
            name="operator",
            field=models.CharField(db_index=True, max_length=128),
        ),
    ]
