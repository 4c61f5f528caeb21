from django.apps.registry import Apps
from django.db import migrations, models


def put_surveys_last(apps: Apps, editor: object) -> None:
    apps.get_model("jobs", "Job").objects.filter(revision=None).update(lane=2)


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0004_held"),
        ("reviews", "0005_templates_required"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="ended_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="attempt",
            name="ticket",
            field=models.CharField(blank=True, default="", max_length=32),
        ),
        migrations.AddField(
            model_name="job",
            name="lane",
            field=models.PositiveSmallIntegerField(
                choices=[(0, "Express"), (1, "Ordinary"), (2, "Surveys")], default=1
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="last_rung",
            field=models.CharField(default="serving", max_length=32),
        ),
        migrations.AddField(
            model_name="job",
            name="turn",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="runner",
            name="has_left",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="runner",
            name="is_registered",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="runner",
            name="is_revoked",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="runner",
            name="machine",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="runner",
            name="offers",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="runner",
            name="problem",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="runner",
            name="seen_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["hardware", "lane", "created_at"], name="jobs_job_hardwar_9b82b3_idx"),
        ),
        migrations.RunPython(put_surveys_last, migrations.RunPython.noop),
    ]
