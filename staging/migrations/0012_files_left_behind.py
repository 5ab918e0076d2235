from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0011_clients_belong_to_batchjobs"),
    ]

    operations = [
        migrations.AddField(
            model_name="inboxfile",
            name="digest",
            field=models.CharField(blank=True, db_default="", max_length=64),
        ),
        migrations.AddField(
            model_name="inboxfile",
            name="is_left_behind",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddIndex(
            model_name="inboxfile",
            index=models.Index(
                condition=models.Q(("is_left_behind", True)), fields=["inbox"], name="staging_inbox_left_behind"
            ),
        ),
    ]
