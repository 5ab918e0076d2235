import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models

import batchjobs.models.calendar
import batchjobs.models.job

CARRY_REQUESTS_OVER = """
INSERT INTO batchjobs_runrequest (job_id, cause, requested_at, is_noticed, is_urgent)
SELECT id, 'Requested by Run now', requested_at, true, true FROM batchjobs_batchjob WHERE requested_at IS NOT NULL
"""


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0005_retries_and_rates"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="JobDeadline",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "unit",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("minute", "Minutes"),
                            ("hour", "Hours"),
                            ("day", "Days"),
                            ("week", "Weeks"),
                            ("month", "Months"),
                            ("year", "Years"),
                        ],
                        max_length=6,
                    ),
                ),
                ("every", models.PositiveIntegerField(default=1)),
                ("cron", models.CharField(blank=True, help_text="Five fields, such as 0 6 * * 1-5.", max_length=200)),
                ("start", models.DateTimeField()),
                ("skipped_start", models.CharField(blank=True, editable=False, max_length=26)),
                (
                    "time_zone",
                    models.CharField(
                        default=batchjobs.models.calendar.project_time_zone,
                        max_length=60,
                        validators=[batchjobs.models.calendar.validate_time_zone],
                    ),
                ),
                ("weekdays", models.JSONField(blank=True, default=list)),
                (
                    "nth",
                    models.SmallIntegerField(
                        blank=True,
                        choices=[(1, "First"), (2, "Second"), (3, "Third"), (4, "Fourth"), (5, "Fifth"), (-1, "Last")],
                        null=True,
                        verbose_name="which of them in the month",
                    ),
                ),
                (
                    "working_day",
                    models.SmallIntegerField(blank=True, help_text="3 for the third, -1 for the last.", null=True),
                ),
                (
                    "on_holiday",
                    models.CharField(
                        choices=[
                            ("run", "Run anyway"),
                            ("skip", "Skip"),
                            ("next", "Move to the next working day"),
                            ("previous", "Move to the previous working day"),
                        ],
                        default="run",
                        max_length=8,
                        verbose_name="on a day off",
                    ),
                ),
                ("count", models.PositiveIntegerField(blank=True, null=True, verbose_name="end after runs")),
                ("until", models.DateTimeField(blank=True, null=True, verbose_name="end on")),
                (
                    "missed",
                    models.CharField(
                        choices=[("collapse", "Collapse into one run"), ("skip", "Skip")],
                        default="collapse",
                        max_length=8,
                        verbose_name="missed occurrences",
                    ),
                ),
                ("due_at", models.DateTimeField(db_index=True, editable=False, null=True)),
                ("is_met", models.BooleanField(default=False, editable=False)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="RunFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.BigIntegerField(db_index=True)),
                ("name", models.CharField(max_length=200)),
                ("size", models.BigIntegerField()),
                ("data", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="RunRequest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("params", models.JSONField(db_default={}, verbose_name="parameters")),
                ("cause", models.TextField()),
                ("event", models.CharField(blank=True, db_default="", max_length=100)),
                ("key", models.CharField(blank=True, db_default="", max_length=200)),
                ("by_trigger", models.BooleanField(db_default=False)),
                ("requested_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("is_noticed", models.BooleanField(db_default=False)),
                ("is_pending", models.BooleanField(db_default=True)),
                ("is_urgent", models.BooleanField(db_default=False)),
                ("run_id", models.BigIntegerField(null=True, unique=True)),
                (
                    "final_status",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("withhold", "Withhold"),
                            ("waiting", "Waiting"),
                            ("ready", "Ready"),
                            ("executing", "Executing"),
                            ("ended", "Ended"),
                            ("error", "Error"),
                            ("did_not_run", "Didn't run"),
                            ("canceling", "Canceling"),
                            ("canceled", "Canceled"),
                        ],
                        db_default="",
                        max_length=12,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Trigger",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("event", models.CharField(blank=True, db_index=True, max_length=100)),
                (
                    "condition",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("finished", "Finished"),
                            ("error", "Error"),
                            ("finished_or_error", "Finished or error"),
                        ],
                        max_length=20,
                    ),
                ),
                ("is_met", models.BooleanField(db_default=False)),
                ("counted_run_id", models.BigIntegerField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="alertrule",
            name="from_code",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="name",
            field=models.CharField(
                blank=True,
                db_default="",
                default="",
                help_text="For commands and triggers, such as month-end. With no start or recurrence, it runs on request.",
                max_length=100,
                validators=[batchjobs.models.job.validate_name],
            ),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="on_request",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="origin",
            field=models.CharField(
                blank=True,
                choices=[("code", "Code"), ("retired", "Retired")],
                db_default="",
                default="",
                editable=False,
                max_length=7,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="params",
            field=models.JSONField(db_default={}, default=dict, verbose_name="parameters"),
        ),
        migrations.AddField(
            model_name="taskrun",
            name="is_parked",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="taskrun",
            name="result",
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name="attempt",
            name="outcome",
            field=models.CharField(
                blank=True,
                choices=[
                    ("ended", "Ended"),
                    ("error", "Error"),
                    ("canceled", "Canceled"),
                    ("aborted", "Aborted"),
                    ("timed_out", "Timed out"),
                    ("crashed", "Worker lost"),
                    ("contended", "Lock or connection trouble"),
                    ("handed_back", "Handed back"),
                    ("postponed", "Asked to be tried later"),
                    ("parked", "Asked a person"),
                ],
                db_default="",
                max_length=12,
            ),
        ),
        migrations.AlterField(
            model_name="jobrecurrence",
            name="calendar",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="batchjobs.calendar",
            ),
        ),
        migrations.AddIndex(
            model_name="taskrun",
            index=models.Index(
                condition=models.Q(("is_parked", True), ("status", "waiting")),
                fields=["run"],
                name="batchjobs_task_parked",
            ),
        ),
        migrations.AddConstraint(
            model_name="batchjob",
            constraint=models.UniqueConstraint(
                condition=models.Q(("name", ""), _negated=True), fields=("name",), name="batchjobs_name_once"
            ),
        ),
        migrations.AddField(
            model_name="jobdeadline",
            name="calendar",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="batchjobs.calendar",
            ),
        ),
        migrations.AddField(
            model_name="jobdeadline",
            name="job",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="deadline", to="batchjobs.batchjob"
            ),
        ),
        migrations.AddField(
            model_name="runfile",
            name="task",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="files",
                to="batchjobs.taskrun",
            ),
        ),
        migrations.AddField(
            model_name="runrequest",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="requests", to="batchjobs.batchjob"
            ),
        ),
        migrations.AddField(
            model_name="runrequest",
            name="requested_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="trigger",
            name="after",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="followers",
                to="batchjobs.batchjob",
            ),
        ),
        migrations.AddField(
            model_name="trigger",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="triggers", to="batchjobs.batchjob"
            ),
        ),
        migrations.AddConstraint(
            model_name="runfile",
            constraint=models.UniqueConstraint(fields=("task", "name"), name="batchjobs_file_once"),
        ),
        migrations.AddIndex(
            model_name="runrequest",
            index=models.Index(
                condition=models.Q(("is_pending", True)), fields=["job", "id"], name="batchjobs_request_pending"
            ),
        ),
        migrations.AddIndex(
            model_name="runrequest",
            index=models.Index(condition=models.Q(("is_noticed", False)), fields=["job"], name="batchjobs_request_new"),
        ),
        migrations.AddConstraint(
            model_name="runrequest",
            constraint=models.UniqueConstraint(
                condition=models.Q(("key", ""), _negated=True),
                fields=("job", "event", "key"),
                name="batchjobs_key_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="trigger",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("after__isnull", False), ("event", "")),
                    models.Q(models.Q(("event", ""), _negated=True), ("after", None)),
                    _connector="OR",
                ),
                name="batchjobs_event_or_job",
            ),
        ),
        migrations.RunSQL(CARRY_REQUESTS_OVER, migrations.RunSQL.noop),
    ]
