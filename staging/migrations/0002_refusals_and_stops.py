from typing import Any

from django.db import migrations, models


def part_refusals_from_readings(apps: Any, schema_editor: Any) -> None:
    imports = apps.get_model("staging", "Import").objects.using(schema_editor.connection.alias)
    for pk in list(imports.filter(reading__isnull=False).values_list("pk", flat=True)):
        reading = imports.get(pk=pk).reading
        headers, refusal = reading.pop("headers", []), reading.pop("refusal", "")
        imports.filter(pk=pk).update(headers=headers, refusal=refusal, reading=reading or None)


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="chunkinflight",
            name="on_arrival",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="chunkinflight",
            name="stop_cause",
            field=models.CharField(
                blank=True, choices=[("timeout", "Timeout"), ("abort", "Abort")], db_default="", max_length=7
            ),
        ),
        migrations.AddField(
            model_name="chunkinflight",
            name="stop_message",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="import",
            name="headers",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="import",
            name="refusal",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.RunPython(part_refusals_from_readings),
    ]
