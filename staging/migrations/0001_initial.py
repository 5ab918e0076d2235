import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Client",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("kinds", models.JSONField(default=list)),
                ("revoked", models.BooleanField(default=False, help_text="Its token is refused. Its rows stay.")),
                ("token_hash", models.CharField(editable=False, max_length=64, unique=True)),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False, verbose_name="created"
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "default_permissions": ("add", "change", "view"),
            },
        ),
        migrations.CreateModel(
            name="ErrorNotice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=60)),
                ("rows", models.IntegerField()),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Import",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=60)),
                ("file_name", models.CharField(max_length=255, verbose_name="file")),
                ("size", models.BigIntegerField()),
                ("sha256", models.CharField(db_index=True, max_length=64, verbose_name="SHA-256")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("uploaded", "Not confirmed"),
                            ("staging", "Being staged"),
                            ("staged", "Staged"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        max_length=10,
                    ),
                ),
                ("options", models.JSONField(default=dict)),
                ("reading", models.JSONField(null=True)),
                ("corrections", models.JSONField(default=dict)),
                ("first_row_id", models.BigIntegerField(default=0)),
                ("last_row_id", models.BigIntegerField(default=0)),
                ("job_id", models.BigIntegerField(null=True)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), verbose_name="received"),
                ),
                ("created_by", models.CharField(blank=True, max_length=200, verbose_name="by")),
                ("note", models.TextField(blank=True)),
            ],
            options={
                "default_permissions": ("add", "change", "view"),
            },
        ),
        migrations.CreateModel(
            name="ChunkInFlight",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("worker", models.CharField(max_length=60)),
                ("kind", models.CharField(max_length=60)),
                ("first_id", models.BigIntegerField()),
                ("last_id", models.BigIntegerField()),
                ("row_ids", models.TextField()),
                ("crashed", models.BooleanField(db_default=False)),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["kind", "last_id"], name="staging_chunk_of_kind")],
            },
        ),
        migrations.CreateModel(
            name="ErrorEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=60)),
                ("row_id", models.BigIntegerField(verbose_name="row")),
                ("code", models.CharField(max_length=60)),
                ("message", models.TextField()),
                ("cause", models.TextField()),
                ("wrong_field", models.CharField(blank=True, db_default="", max_length=100)),
                ("cell", models.TextField(blank=True, db_default="", verbose_name="text of the cell")),
                ("traceback", models.TextField(blank=True, db_default="")),
                ("run_id", models.BigIntegerField(null=True, verbose_name="run")),
                (
                    "at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), verbose_name="failed"),
                ),
                ("resolution", models.CharField(blank=True, db_default="", max_length=12)),
                ("resolved_at", models.DateTimeField(null=True, verbose_name="resolved")),
                ("resolved_by", models.CharField(blank=True, db_default="", max_length=200)),
            ],
            options={
                "verbose_name": "error log entry",
                "verbose_name_plural": "error log",
                "default_permissions": ("view",),
                "indexes": [
                    models.Index(fields=["row_id", "kind"], name="staging_error_of_row"),
                    models.Index(
                        condition=models.Q(("resolved_at", None)), fields=["kind", "code"], name="staging_error_open"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="FilePart",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("deflated", models.BinaryField()),
                (
                    "source_import",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="parts", to="staging.import"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ImportProfile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("kind", models.CharField(max_length=60)),
                ("options", models.JSONField(default=dict)),
            ],
            options={
                "ordering": ["kind", "name"],
                "constraints": [models.UniqueConstraint(fields=("kind", "name"), name="staging_profile_once")],
            },
        ),
        migrations.CreateModel(
            name="RowEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=60)),
                ("row_id", models.BigIntegerField()),
                ("action", models.CharField(max_length=12)),
                ("actor", models.CharField(blank=True, max_length=200)),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("changes", models.JSONField(null=True)),
                ("reason", models.TextField(blank=True, db_default="")),
                ("job_id", models.BigIntegerField(null=True)),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["row_id", "kind"], name="staging_event_of_row")],
            },
        ),
        migrations.CreateModel(
            name="SourceLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=60)),
                ("row_id", models.BigIntegerField()),
                ("line", models.IntegerField()),
                ("values", models.JSONField()),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["row_id", "kind"], name="staging_line_of_row")],
            },
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=60)),
                ("key", models.CharField(max_length=200, null=True)),
                ("digest", models.CharField(max_length=32)),
                ("row_id", models.BigIntegerField()),
                (
                    "client",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, to="staging.client"),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["row_id", "kind"], name="staging_receipt_of_row")],
                "constraints": [models.UniqueConstraint(fields=("client", "kind", "key"), name="staging_key_once")],
            },
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=60)),
                ("popup", models.BooleanField(default=False, verbose_name="pop-up")),
                ("email", models.BooleanField(default=False, verbose_name="e-mail")),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name": "error subscription",
                "constraints": [models.UniqueConstraint(fields=("kind", "user"), name="staging_subscription_once")],
            },
        ),
    ]
