from django.db import migrations, models

# Until now only the reason said which file had corrected a row.
LINK_CORRECTIONS = """
UPDATE staging_rowevent e SET source_import_id = i.id FROM staging_import i
WHERE e.action = 'corrected' AND e.reason = 'From ' || i.file_name || ' (import ' || i.id || ')'
"""


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0002_refusals_and_stops"),
    ]

    operations = [
        migrations.AddField(
            model_name="import",
            name="reversed",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="rowevent",
            name="source_import_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.RunSQL(LINK_CORRECTIONS, migrations.RunSQL.noop),
        migrations.AddIndex(
            model_name="rowevent",
            index=models.Index(
                condition=models.Q(("source_import_id__isnull", False)),
                fields=["source_import_id"],
                name="staging_event_of_import",
            ),
        ),
    ]
