import datetime

import django.core.validators
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0002_replaced_tasks"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("location", models.TextField(db_default="")),
                ("said", models.JSONField(db_default=[])),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AlterModelOptions(
            name="batchjob",
            options={
                "permissions": [
                    ("control_batchjob", "Can withhold, release, run, cancel, abort and resume batch jobs"),
                    (
                        "schedule_batchjob",
                        "Can set up and control the jobs whose tasks all ask for a permission that they have",
                    ),
                    ("clean_up_history", "Can clean up batch history"),
                ]
            },
        ),
        migrations.AddField(
            model_name="alert",
            name="popped_up_for",
            field=models.ManyToManyField(related_name="+", to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="jobevent",
            name="run_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="idle",
            field=models.DurationField(null=True),
        ),
        migrations.AddField(
            model_name="taskrun",
            name="idle",
            field=models.DurationField(null=True),
        ),
        migrations.AlterField(
            model_name="alertrule",
            name="late_after",
            field=models.DurationField(
                blank=True, help_text="Not started this long after it was due (hh:mm).", null=True
            ),
        ),
        migrations.AlterField(
            model_name="alertrule",
            name="long_after",
            field=models.DurationField(blank=True, help_text="Still running after this long (hh:mm).", null=True),
        ),
        migrations.AlterField(
            model_name="batchtask",
            name="timeout",
            field=models.DurationField(
                blank=True,
                help_text="As hh:mm or hh:mm:ss. Empty for the task's own setting.",
                null=True,
                validators=[django.core.validators.MinValueValidator(datetime.timedelta(microseconds=1000))],
            ),
        ),
        migrations.AlterField(
            model_name="taskrun",
            name="timeout",
            field=models.DurationField(
                blank=True,
                help_text="As hh:mm or hh:mm:ss. Empty for the task's own setting.",
                null=True,
                validators=[django.core.validators.MinValueValidator(datetime.timedelta(microseconds=1000))],
            ),
        ),
    ]
