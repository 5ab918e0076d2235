import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0015_dates_of_stored_runs"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="SentFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("run_id", models.BigIntegerField(db_index=True)),
                ("name", models.CharField(max_length=200)),
                ("destination", models.CharField(max_length=100)),
                ("place", models.TextField()),
                ("scratch", models.TextField(blank=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("prepared", "On its way"),
                            ("sending", "On its way"),
                            ("in_doubt", "In doubt"),
                            ("again", "To be sent again"),
                            ("delivered", "Delivered"),
                        ],
                        max_length=10,
                    ),
                ),
                ("at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="batchserver",
            name="code",
            field=models.CharField(blank=True, db_default="", editable=False, max_length=16),
        ),
        migrations.AddField(
            model_name="logline",
            name="is_tail",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="runrequest",
            name="caller_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="runrequest",
            name="is_awaited",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="taskrun",
            name="refused_by",
            field=models.CharField(max_length=16, null=True),
        ),
        migrations.AddIndex(
            model_name="runrequest",
            index=models.Index(
                condition=models.Q(("caller_id__isnull", False)), fields=["caller_id"], name="batchjobs_request_called"
            ),
        ),
        migrations.AddIndex(
            model_name="runrequest",
            index=models.Index(
                condition=models.Q(("is_awaited", True)), fields=["id"], name="batchjobs_request_awaited"
            ),
        ),
        migrations.AddIndex(
            model_name="taskrun",
            index=models.Index(
                condition=models.Q(
                    ("name", "batchjobs.deliver"),
                    models.Q(models.Q(("status", "ended"), _negated=True), ("is_skipped", True), _connector="OR"),
                ),
                fields=["run"],
                name="batchjobs_task_undelivered",
            ),
        ),
        migrations.AddField(
            model_name="sentfile",
            name="file",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="batchjobs.runfile",
            ),
        ),
        migrations.AddConstraint(
            model_name="sentfile",
            constraint=models.UniqueConstraint(fields=("file", "destination"), name="batchjobs_file_sent_once"),
        ),
    ]
