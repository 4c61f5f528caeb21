import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("rejections", "0008_long_fusions"),
        ("reviews", "0015_long_fusions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="rejection",
            name="rejection_tally",
        ),
        migrations.RemoveIndex(
            model_name="rejection",
            name="rejection_date",
        ),
        migrations.AddField(
            model_name="rejection",
            name="also",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="rejection",
            name="edited",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="rejection",
            name="figures",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="rejection",
            name="is_shipped",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="rejection",
            name="outcome",
            field=models.CharField(
                blank=True,
                choices=[
                    ("closed", "Closed or dropped"),
                    ("reverted", "Reverted or switched off"),
                    ("wrong", "Merged, then found wrong"),
                ],
                default="",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="rejection",
            name="project",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="rejection",
            name="recorded_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AlterField(
            model_name="rejection",
            name="cause",
            field=models.CharField(
                choices=[
                    ("small_share", "Small share"),
                    ("small_speedup", "Small local speedup"),
                    ("slower", "Slower than the baseline"),
                    ("fused", "The engine already fuses this"),
                    ("overlapped", "Overlapped"),
                    ("host_bound", "Host-bound"),
                    ("shape_not_served", "Shape not served"),
                    ("guard", "Guard workload regressed"),
                    ("latency", "Latency bar missed"),
                    ("wrong", "Wrong result or crash"),
                    ("nondeterministic", "Not deterministic"),
                    ("in_the_model", "Fails in the model"),
                    ("build", "Does not build"),
                    ("not_a_kernel", "Not the author's kernel"),
                    ("claim", "Claim or envelope unsound"),
                    ("upkeep", "Not worth its upkeep"),
                    ("out_of_scope", "Out of scope: a swap of libraries"),
                    ("other", "Other"),
                ],
                max_length=32,
            ),
        ),
        migrations.AddIndex(
            model_name="rejection",
            index=models.Index(fields=["rung", "cause", "stands", "is_shipped"], name="rejection_tally"),
        ),
        migrations.AddIndex(
            model_name="rejection",
            index=models.Index(fields=["is_shipped", "-created_at", "-id"], name="rejection_date"),
        ),
    ]
