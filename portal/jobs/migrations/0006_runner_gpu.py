from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0005_fleet"),
    ]

    operations = [
        migrations.AddField(model_name="runner", name="gpu", field=models.JSONField(null=True)),
        migrations.RemoveField(model_name="runner", name="is_registered"),
        # These two fields get new names in Python, and keep their columns.
        migrations.AlterField("runner", "offers", models.JSONField(db_column="offers", default=list)),
        migrations.RenameField("runner", "offers", "tags"),
        migrations.AlterField("job", "turn", models.PositiveBigIntegerField(db_column="turn", default=0)),
        migrations.RenameField("job", "turn", "round"),
    ]
