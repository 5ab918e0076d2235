from typing import Any

from django.db import migrations, models

import batchjobs.models.alert


def flag_replaced_tasks(apps: Any, schema_editor: Any) -> None:
    tasks = apps.get_model("batchjobs", "TaskRun").objects.using(schema_editor.connection.alias)
    tasks.filter(status="did_not_run", reason="Replaced when the run was resumed.").update(replaced=True)


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="taskrun",
            name="replaced",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.CharField(choices=batchjobs.models.alert.alert_kinds, max_length=10),
        ),
        migrations.RunPython(flag_replaced_tasks),
    ]
