import uuid

import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0006_documents"),
    ]

    operations = [
        migrations.CreateModel(
            name="Selection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("model", models.CharField(max_length=200)),
                ("params", models.JSONField()),
                ("key", models.UUIDField(default=uuid.uuid4)),
                ("task_run_id", models.BigIntegerField(null=True, unique=True)),
                ("first_id", models.BigIntegerField(default=0)),
                ("last_id", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="RecordKey",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("to_be_processed", "To be processed"),
                            ("in_processing", "In processing"),
                            ("processed", "Processed"),
                            ("error", "Error"),
                            ("discarded", "Discarded"),
                        ],
                        db_default="to_be_processed",
                        default="to_be_processed",
                        editable=False,
                        max_length=15,
                    ),
                ),
                ("source_import_id", models.BigIntegerField(editable=False, null=True, verbose_name="import")),
                ("run_id", models.BigIntegerField(editable=False, null=True)),
                ("chosen_for_job", models.BigIntegerField(editable=False, null=True)),
                ("source_line", models.IntegerField(editable=False, null=True, verbose_name="line")),
                (
                    "lane_key",
                    models.CharField(db_default="", default="", editable=False, max_length=200, verbose_name="lane"),
                ),
                (
                    "received_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False, verbose_name="received"
                    ),
                ),
                ("processed_at", models.DateTimeField(editable=False, null=True, verbose_name="processed")),
                ("kind", models.CharField(editable=False, max_length=60)),
                ("selection_id", models.BigIntegerField(editable=False)),
                ("key", models.TextField()),
                ("size", models.IntegerField(db_default=1, editable=False)),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "processed"), _negated=True),
                        fields=["status", "id"],
                        name="staged_77fd64571046_open",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("lane_key", ""), _negated=True),
                            ("status__in", ("to_be_processed", "in_processing")),
                        ),
                        fields=["lane_key", "id"],
                        name="staged_77fd64571046_lane",
                    ),
                    models.Index(
                        condition=models.Q(models.Q(("lane_key", ""), _negated=True), ("status", "error")),
                        fields=["lane_key", "id"],
                        name="staged_77fd64571046_held",
                    ),
                ],
            },
        ),
        # The ids behind a block of keys stay free for those keys.
        migrations.RunSQL("ALTER TABLE staging_recordkey ALTER id SET INCREMENT BY 128", migrations.RunSQL.noop),
        migrations.CreateModel(
            name="RowWait",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("kind", models.CharField(max_length=60)),
                ("row_id", models.BigIntegerField()),
                ("until", models.DateTimeField()),
                ("tries", models.IntegerField()),
                ("cause", models.TextField()),
            ],
            options={
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("kind", "row_id"), name="staging_wait_of_row")],
            },
        ),
    ]
