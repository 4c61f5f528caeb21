from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0003_comment_changes"),
    ]

    operations = [
        migrations.AlterField(
            model_name="entry",
            name="kind",
            field=models.CharField(
                choices=[
                    ("decision", "Decision"),
                    ("review", "Review"),
                    ("comment", "Comment"),
                    ("account", "Account"),
                    ("sign_in", "Sign-in"),
                    ("invitation", "Invitation"),
                    ("token", "Token"),
                    ("webhook", "Webhook"),
                    ("runner", "Runner"),
                    ("data", "Data"),
                ],
                max_length=16,
            ),
        ),
    ]
