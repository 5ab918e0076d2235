from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0005_files_and_proposals"),
    ]

    operations = [
        migrations.AddField(
            model_name="errorentry",
            name="line",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="errorentry",
            name="line_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.CreateModel(
            name="RowResult",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=60)),
                ("row_id", models.BigIntegerField()),
                ("value", models.JSONField()),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["row_id", "kind"], name="staging_result_of_row")],
            },
        ),
    ]
