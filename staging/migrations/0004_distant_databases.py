from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0003_actions_and_rights"),
    ]

    operations = [
        migrations.CreateModel(
            name="LaneHint",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("kind", models.TextField()),
                ("lane_key", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.RemoveIndex(
            model_name="errorentry",
            name="staging_error_open",
        ),
        migrations.AddIndex(
            model_name="errorentry",
            index=models.Index(
                condition=models.Q(("resolved_at", None)), fields=["kind", "row_id"], name="staging_error_open"
            ),
        ),
        migrations.AddIndex(
            model_name="lanehint",
            index=models.Index(fields=["kind", "lane_key"], name="staging_hint_of_kind"),
        ),
    ]
