import django.db.models.functions.comparison
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0011_outbox_and_runaways"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="batchjob",
            name="batchjobs_job_due",
        ),
        migrations.RemoveIndex(
            model_name="batchjob",
            name="batchjobs_job_simple",
        ),
        migrations.RemoveField(
            model_name="batchjob",
            name="is_simple",
        ),
        migrations.AddField(
            model_name="batchjob",
            name="spans_groups",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="taskrun",
            name="is_only_task",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddIndex(
            model_name="batchjob",
            index=models.Index(
                models.F("is_behind"),
                models.F("group"),
                django.db.models.functions.comparison.Coalesce("priority", 0),
                models.F("due_at"),
                models.F("id"),
                condition=models.Q(("status", "waiting")),
                name="batchjobs_job_due",
            ),
        ),
        migrations.AddIndex(
            model_name="batchjob",
            index=models.Index(
                condition=models.Q(("spans_groups", True), ("status", "waiting")),
                fields=["due_at"],
                name="batchjobs_job_spans_groups",
            ),
        ),
        migrations.RunSQL(
            "UPDATE batchjobs_batchjob SET spans_groups = true "
            "WHERE id IN (SELECT job_id FROM batchjobs_batchtask WHERE group_id IS NOT NULL)",
            migrations.RunSQL.noop,
        ),
    ]
