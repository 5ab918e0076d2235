from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0014_permission_to_erase"),
    ]

    operations = [
        migrations.AddField(
            model_name="errorentry",
            name="english_cause",
            field=models.TextField(blank=True, db_default=""),
        ),
    ]
