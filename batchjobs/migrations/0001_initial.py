import datetime

import django.core.validators
import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models

import batchjobs.models.calendar


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ActivePeriod",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("start", models.TimeField(verbose_name="from")),
                (
                    "end",
                    models.TimeField(
                        help_text="A time at or before the start lies on the next day.", verbose_name="to"
                    ),
                ),
                (
                    "time_zone",
                    models.CharField(
                        default=batchjobs.models.calendar.project_time_zone,
                        max_length=60,
                        validators=[batchjobs.models.calendar.validate_time_zone],
                    ),
                ),
                ("weekdays", models.JSONField(default=batchjobs.models.calendar.whole_week, verbose_name="opens on")),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="BatchGroup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=60,
                        unique=True,
                        validators=[django.core.validators.RegexValidator(",", "No commas.", inverse_match=True)],
                    ),
                ),
                ("description", models.CharField(blank=True, max_length=200)),
                (
                    "priority",
                    models.SmallIntegerField(
                        choices=[(5, "Low"), (10, "Normal"), (15, "High"), (30, "Critical")],
                        default=10,
                        help_text="For jobs that set none of their own.",
                    ),
                ),
                (
                    "limit",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Most tasks executing at once, over all servers. Empty for no limit.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="concurrency limit",
                    ),
                ),
                ("paused", models.BooleanField(default=False, help_text="Executing tasks finish, and no more start.")),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Calendar",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "country",
                    models.CharField(
                        blank=True, help_text="ISO code, such as DE, for its public holidays.", max_length=3
                    ),
                ),
                ("subdivision", models.CharField(blank=True, help_text="State or region, such as BY.", max_length=10)),
                (
                    "weekdays",
                    models.JSONField(
                        default=batchjobs.models.calendar.monday_to_friday, verbose_name="working weekdays"
                    ),
                ),
            ],
            options={
                "verbose_name": "work calendar",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="TaskRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, verbose_name="task")),
                ("caption", models.CharField(max_length=200)),
                ("params", models.JSONField(blank=True, default=dict, verbose_name="parameters")),
                (
                    "constraint",
                    models.CharField(
                        choices=[("all", "All dependencies"), ("any", "Any dependency")],
                        default="all",
                        max_length=3,
                        verbose_name="needs",
                    ),
                ),
                (
                    "ignore_failure",
                    models.BooleanField(default=False, help_text="An error here does not fail the run."),
                ),
                (
                    "retries",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="More attempts after an error. Empty for the task's own setting.",
                        null=True,
                    ),
                ),
                (
                    "timeout",
                    models.DurationField(
                        blank=True,
                        help_text="As hh:mm:ss. Empty for the task's own setting.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(datetime.timedelta(microseconds=1000))],
                    ),
                ),
                ("started_at", models.DateTimeField(null=True, verbose_name="started")),
                ("ended_at", models.DateTimeField(null=True, verbose_name="ended")),
                ("definition_id", models.BigIntegerField(null=True)),
                (
                    "priority",
                    models.SmallIntegerField(choices=[(5, "Low"), (10, "Normal"), (15, "High"), (30, "Critical")]),
                ),
                (
                    "status",
                    models.CharField(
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
                        max_length=12,
                    ),
                ),
                (
                    "family_status",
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
                ("reason", models.TextField(blank=True, db_default="")),
                ("has_children", models.BooleanField(db_default=False)),
                ("has_dependants", models.BooleanField(db_default=False)),
                ("ready_at", models.DateTimeField(null=True)),
                ("worker_id", models.BigIntegerField(null=True)),
                ("aborting", models.BooleanField(db_default=False)),
                ("attempt", models.PositiveIntegerField(db_default=0, verbose_name="attempts")),
                ("failures", models.PositiveIntegerField(db_default=0)),
                ("crashes", models.PositiveIntegerField(db_default=0)),
                ("contentions", models.PositiveIntegerField(db_default=0)),
                ("state", models.JSONField(null=True)),
                ("counts", models.JSONField(null=True)),
                (
                    "group",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="batchjobs.batchgroup",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="children",
                        to="batchjobs.taskrun",
                    ),
                ),
            ],
            options={
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("started_at", models.DateTimeField(null=True, verbose_name="started")),
                ("ended_at", models.DateTimeField(null=True, verbose_name="ended")),
                (
                    "key",
                    models.UUIDField(
                        db_default=models.Func(function="gen_random_uuid", output_field=models.UUIDField())
                    ),
                ),
                (
                    "status",
                    models.CharField(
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
                        max_length=12,
                    ),
                ),
                ("scheduled_for", models.DateTimeField()),
                ("time_zone", models.CharField(max_length=60)),
                ("is_occurrence", models.BooleanField()),
                ("serial_key", models.CharField(blank=True, max_length=100)),
                ("counts", models.JSONField(db_default={}, default=dict)),
            ],
            options={
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="BatchJob",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("caption", models.CharField(max_length=200)),
                (
                    "priority",
                    models.SmallIntegerField(
                        blank=True,
                        choices=[(5, "Low"), (10, "Normal"), (15, "High"), (30, "Critical")],
                        help_text="Empty for the group's.",
                        null=True,
                    ),
                ),
                (
                    "serial_key",
                    models.CharField(
                        blank=True,
                        help_text="Jobs with the same key run one at a time, in the order they fell due.",
                        max_length=100,
                    ),
                ),
                ("start", models.DateTimeField(blank=True, help_text="Empty to start at once.", null=True)),
                (
                    "history",
                    models.CharField(
                        choices=[("always", "Always"), ("errors_only", "Errors only")],
                        default="always",
                        max_length=12,
                        verbose_name="keep history",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), editable=False),
                ),
                (
                    "status",
                    models.CharField(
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
                        default="waiting",
                        editable=False,
                        max_length=12,
                    ),
                ),
                ("held", models.BooleanField(default=False, editable=False)),
                ("next_occurrence", models.DateTimeField(editable=False, null=True)),
                ("last_occurrence", models.DateTimeField(editable=False, null=True)),
                ("requested_at", models.DateTimeField(editable=False, null=True)),
                ("due_at", models.DateTimeField(editable=False, null=True, verbose_name="next run")),
                ("scheduled_runs", models.PositiveIntegerField(default=0, editable=False)),
                ("problem", models.TextField(blank=True, editable=False)),
                (
                    "active_period",
                    models.ForeignKey(
                        blank=True,
                        help_text="When a run may start.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="jobs",
                        to="batchjobs.activeperiod",
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="jobs", to="batchjobs.batchgroup"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "run_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "permissions": [
                    ("control_batchjob", "Can withhold, release, run, cancel, abort and resume batch jobs")
                ],
            },
        ),
        migrations.CreateModel(
            name="BatchServer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("instance", models.UUIDField(editable=False)),
                ("host", models.CharField(editable=False, max_length=255)),
                ("pid", models.IntegerField(editable=False, verbose_name="process id")),
                ("threads", models.PositiveSmallIntegerField(editable=False)),
                (
                    "max_threads",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="Use fewer threads than the server was started with.",
                        null=True,
                        verbose_name="maximum of threads",
                    ),
                ),
                (
                    "draining",
                    models.BooleanField(default=False, help_text="Executing tasks finish, and no more are taken."),
                ),
                ("stopped", models.BooleanField(default=False, editable=False)),
                (
                    "started_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), editable=False),
                ),
                (
                    "last_seen",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), editable=False),
                ),
                (
                    "groups",
                    models.ManyToManyField(blank=True, help_text="Empty for all groups.", to="batchjobs.batchgroup"),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="BatchTask",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200, verbose_name="task")),
                ("caption", models.CharField(max_length=200)),
                ("params", models.JSONField(blank=True, default=dict, verbose_name="parameters")),
                (
                    "constraint",
                    models.CharField(
                        choices=[("all", "All dependencies"), ("any", "Any dependency")],
                        default="all",
                        max_length=3,
                        verbose_name="needs",
                    ),
                ),
                (
                    "ignore_failure",
                    models.BooleanField(default=False, help_text="An error here does not fail the run."),
                ),
                (
                    "retries",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="More attempts after an error. Empty for the task's own setting.",
                        null=True,
                    ),
                ),
                (
                    "timeout",
                    models.DurationField(
                        blank=True,
                        help_text="As hh:mm:ss. Empty for the task's own setting.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(datetime.timedelta(microseconds=1000))],
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty for the job's.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="batchjobs.batchgroup",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="batchjobs.batchjob"
                    ),
                ),
            ],
            options={
                "verbose_name": "task",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="JobEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("action", models.CharField(max_length=20)),
                ("actor", models.CharField(blank=True, max_length=200, verbose_name="by")),
                ("detail", models.TextField(blank=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="events", to="batchjobs.batchjob"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="JobRecurrence",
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
                (
                    "calendar",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="recurrences",
                        to="batchjobs.calendar",
                    ),
                ),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="recurrence", to="batchjobs.batchjob"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Progress",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        serialize=False,
                        to="batchjobs.taskrun",
                    ),
                ),
                ("done", models.BigIntegerField()),
                ("total", models.BigIntegerField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="taskrun",
            name="run",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="tasks", to="batchjobs.run"
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="job",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="runs",
                to="batchjobs.batchjob",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="run_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="last_run",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="batchjobs.run",
            ),
        ),
        migrations.CreateModel(
            name="RunDependency",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "condition",
                    models.CharField(
                        choices=[
                            ("finished", "Finished"),
                            ("error", "Error"),
                            ("finished_or_error", "Finished or error"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("met", "Met"), ("unmet", "Unmet")], default="open", max_length=5
                    ),
                ),
                (
                    "depends_on",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="dependants", to="batchjobs.taskrun"
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="dependencies",
                        to="batchjobs.taskrun",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("token", models.CharField(max_length=60, unique=True)),
                ("pid", models.IntegerField()),
                ("lease_until", models.DateTimeField()),
                (
                    "fate",
                    models.CharField(
                        blank=True, choices=[("crashed", "Crashed"), ("stopped", "Stopped")], max_length=10
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="workers", to="batchjobs.batchserver"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="AlertRule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ended", models.BooleanField(default=False)),
                ("error", models.BooleanField(default=True)),
                ("canceled", models.BooleanField(default=False)),
                (
                    "late_after",
                    models.DurationField(
                        blank=True, help_text="Not started this long after it was due (hh:mm:ss).", null=True
                    ),
                ),
                (
                    "long_after",
                    models.DurationField(blank=True, help_text="Still running after this long (hh:mm:ss).", null=True),
                ),
                ("popup", models.BooleanField(default=False, verbose_name="pop-up")),
                ("email", models.BooleanField(default=False, verbose_name="e-mail")),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        help_text="Empty for everyone who may see jobs.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="alert_rules", to="batchjobs.batchjob"
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(
                            ("late_after__isnull", False), ("long_after__isnull", False), _connector="OR"
                        ),
                        fields=["job"],
                        name="batchjobs_rule_timed",
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("job", "user"), name="batchjobs_one_rule_per_user")],
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=200, unique=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("ended", "Ended"),
                            ("error", "Error"),
                            ("canceled", "Canceled"),
                            ("late", "Late to start"),
                            ("long", "Running too long"),
                            ("rows", "Rows need attention"),
                        ],
                        max_length=10,
                    ),
                ),
                ("run_id", models.BigIntegerField(null=True)),
                ("subject", models.CharField(max_length=300)),
                ("message", models.TextField(blank=True)),
                ("page", models.CharField(blank=True, max_length=200)),
                (
                    "raised_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), verbose_name="raised"),
                ),
                ("read_at", models.DateTimeField(null=True, verbose_name="read")),
                ("popup_due", models.BooleanField(default=False)),
                ("signal_due", models.BooleanField(default=True)),
                ("email_due", models.DateTimeField(null=True)),
                ("email_tries", models.PositiveIntegerField(default=0)),
                ("email_problem", models.TextField(blank=True)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="alerts",
                        to="batchjobs.batchjob",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("signal_due", True)), fields=["id"], name="batchjobs_alert_signal"
                    ),
                    models.Index(
                        condition=models.Q(("email_due__isnull", False)),
                        fields=["email_due"],
                        name="batchjobs_alert_email",
                    ),
                    models.Index(condition=models.Q(("read_at", None)), fields=["user"], name="batchjobs_alert_unread"),
                ],
            },
        ),
        migrations.CreateModel(
            name="CalendarDay",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("date", models.DateField()),
                (
                    "working",
                    models.BooleanField(default=False, help_text="Off for a closure, on for an extra working day."),
                ),
                ("note", models.CharField(blank=True, max_length=200)),
                (
                    "calendar",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="days", to="batchjobs.calendar"
                    ),
                ),
            ],
            options={
                "verbose_name": "exception",
                "ordering": ["date"],
                "constraints": [models.UniqueConstraint(fields=("calendar", "date"), name="batchjobs_day_once")],
            },
        ),
        migrations.CreateModel(
            name="Dependency",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "condition",
                    models.CharField(
                        choices=[
                            ("finished", "Finished"),
                            ("error", "Error"),
                            ("finished_or_error", "Finished or error"),
                        ],
                        default="finished",
                        max_length=20,
                        verbose_name="expected status",
                    ),
                ),
                (
                    "depends_on",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="dependants",
                        to="batchjobs.batchtask",
                        verbose_name="runs after",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="dependencies",
                        to="batchjobs.batchtask",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "dependencies",
                "constraints": [
                    models.UniqueConstraint(fields=("task", "depends_on"), name="batchjobs_dependency_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="LogLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.BigIntegerField()),
                ("attempt", models.PositiveIntegerField()),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("text", models.TextField()),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="log",
                        to="batchjobs.taskrun",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["run_id", "id"], name="batchjobs_log_of_run")],
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("started_at", models.DateTimeField(null=True, verbose_name="started")),
                ("ended_at", models.DateTimeField(null=True, verbose_name="ended")),
                ("number", models.PositiveIntegerField()),
                ("server", models.CharField(max_length=100)),
                ("pid", models.IntegerField(verbose_name="process id")),
                (
                    "outcome",
                    models.CharField(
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
                        ],
                        db_default="",
                        max_length=12,
                    ),
                ),
                ("message", models.TextField(blank=True, db_default="")),
                ("error_class", models.TextField(blank=True, db_default="")),
                ("traceback", models.TextField(blank=True, db_default="")),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempts",
                        to="batchjobs.taskrun",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("task", "number"), name="batchjobs_attempt_once")],
            },
        ),
        migrations.AddIndex(
            model_name="taskrun",
            index=models.Index(fields=["run", "parent"], name="batchjobs_task_family"),
        ),
        migrations.AddIndex(
            model_name="taskrun",
            index=models.Index(
                condition=models.Q(("family_status", "")), fields=["run", "parent", "id"], name="batchjobs_task_open"
            ),
        ),
        migrations.AddIndex(
            model_name="taskrun",
            index=models.Index(
                condition=models.Q(("status", "ready")),
                fields=["group", "priority", "ready_at", "id"],
                name="batchjobs_task_ready",
            ),
        ),
        migrations.AddIndex(
            model_name="taskrun",
            index=models.Index(
                condition=models.Q(("worker_id__isnull", False)), fields=["group"], name="batchjobs_task_running"
            ),
        ),
        migrations.AddConstraint(
            model_name="taskrun",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("status__in", ["executing", "canceling"]), ("worker_id__isnull", False)),
                    models.Q(models.Q(("status__in", ["executing", "canceling"]), _negated=True), ("worker_id", None)),
                    _connector="OR",
                ),
                name="batchjobs_running_has_worker",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["job", "-id"], name="batchjobs_run_history"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("status", "error")), fields=["-ended_at"], name="batchjobs_run_failed"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status__in", ["ready", "executing", "canceling"])),
                fields=("job",),
                name="batchjobs_one_active_run",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("status__in", ["ready", "executing", "canceling"]), models.Q(("serial_key", ""), _negated=True)
                ),
                fields=("serial_key",),
                name="batchjobs_one_run_per_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_occurrence", True)),
                fields=("job", "scheduled_for"),
                name="batchjobs_occurrence_once",
            ),
        ),
        migrations.AddIndex(
            model_name="batchjob",
            index=models.Index(
                condition=models.Q(("status", "waiting")), fields=["due_at", "id"], name="batchjobs_job_due"
            ),
        ),
        migrations.AddIndex(
            model_name="batchjob",
            index=models.Index(
                condition=models.Q(("status", "waiting"), models.Q(("serial_key", ""), _negated=True)),
                fields=["serial_key", "due_at", "id"],
                name="batchjobs_job_serial",
            ),
        ),
        migrations.AddIndex(
            model_name="rundependency",
            index=models.Index(fields=["task", "state"], name="batchjobs_dependency_state"),
        ),
    ]
