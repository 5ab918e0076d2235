import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0013_audit_trail"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="DoneDate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("date", models.DateField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="TriggerMark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("date", models.DateField(null=True)),
                ("params", models.JSONField(default=dict)),
                ("values", models.JSONField(default=dict)),
                ("run_id", models.BigIntegerField()),
                ("is_met", models.BooleanField()),
                ("was_idle", models.BooleanField(default=False)),
                ("lineage", models.JSONField(default=dict)),
                ("firings", models.JSONField(default=list)),
                ("at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.RemoveIndex(
            model_name="runrequest",
            name="batchjobs_request_pending",
        ),
        migrations.AddField(
            model_name="batchjob",
            name="failed_date",
            field=models.DateField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="held_back_until",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="is_stopped",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="on_error",
            field=models.CharField(
                choices=[("continue", "Go on with later runs"), ("hold", "Hold later runs back until it is mended")],
                db_default="continue",
                default="continue",
                max_length=8,
                verbose_name="after a failed run",
            ),
        ),
        migrations.AddField(
            model_name="jobdeadline",
            name="missed_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="counted_as",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="date",
            field=models.DateField(null=True, verbose_name="business date"),
        ),
        migrations.AddField(
            model_name="run",
            name="follows",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="is_dated",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="needs_someone",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="runrequest",
            name="date",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="runrequest",
            name="follows",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="runrequest",
            name="is_backfill",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="runrequest",
            name="is_dated",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="taskrun",
            name="is_skipped",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="taskrun",
            name="start_by",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="jobdeadline",
            name="missed",
            field=models.CharField(
                choices=[("collapse", "Collapse into one run"), ("each", "Run each, oldest first"), ("skip", "Skip")],
                default="collapse",
                max_length=8,
                verbose_name="missed occurrences",
            ),
        ),
        migrations.AlterField(
            model_name="jobrecurrence",
            name="missed",
            field=models.CharField(
                choices=[("collapse", "Collapse into one run"), ("each", "Run each, oldest first"), ("skip", "Skip")],
                default="collapse",
                max_length=8,
                verbose_name="missed occurrences",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("needs_someone", True)), fields=["job", "date"], name="batchjobs_run_needs_someone"
            ),
        ),
        migrations.AddIndex(
            model_name="runrequest",
            index=models.Index(
                condition=models.Q(("is_backfill", False), ("is_pending", True)),
                fields=["job", "id"],
                name="batchjobs_request_in_line",
            ),
        ),
        migrations.AddIndex(
            model_name="runrequest",
            index=models.Index(
                condition=models.Q(("is_pending", True)), fields=["job", "date", "id"], name="batchjobs_request_by_date"
            ),
        ),
        migrations.AddIndex(
            model_name="taskrun",
            index=models.Index(
                condition=models.Q(("start_by__isnull", False), ("status", "ready")),
                fields=["start_by"],
                name="batchjobs_task_start_by",
            ),
        ),
        migrations.AddField(
            model_name="donedate",
            name="job",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="batchjobs.batchjob"
            ),
        ),
        migrations.AddField(
            model_name="triggermark",
            name="trigger",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="marks",
                to="batchjobs.trigger",
            ),
        ),
        migrations.AddConstraint(
            model_name="donedate",
            constraint=models.UniqueConstraint(fields=("job", "date"), name="batchjobs_date_done_once"),
        ),
        migrations.AddIndex(
            model_name="triggermark",
            index=models.Index(fields=["trigger", "date"], name="batchjobs_mark_of_date"),
        ),
    ]
