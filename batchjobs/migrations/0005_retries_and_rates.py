from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0004_distant_databases"),
    ]

    operations = [
        migrations.AddField(
            model_name="taskrun",
            name="postponements",
            field=models.PositiveIntegerField(db_default=0),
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
                ],
                db_default="",
                max_length=12,
            ),
        ),
        migrations.CreateModel(
            name="RateSlot",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("number", models.IntegerField()),
                ("free_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["name", "free_at"], name="batchjobs_slot_free")],
                "constraints": [models.UniqueConstraint(fields=("name", "number"), name="batchjobs_slot_once")],
            },
        ),
    ]
