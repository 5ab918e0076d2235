from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0003_actions_and_rights"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="batchjob",
            name="batchjobs_job_due",
        ),
        migrations.AddField(
            model_name="batchjob",
            name="is_behind",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="batchserver",
            name="tasks",
            field=models.JSONField(db_default=[], default=list, editable=False),
        ),
        migrations.AddIndex(
            model_name="batchjob",
            index=models.Index(
                condition=models.Q(("status", "waiting")),
                fields=["is_behind", "due_at", "id"],
                name="batchjobs_job_due",
            ),
        ),
    ]
