from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0017_keep_days_and_quicker_deletes"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProjectApp",
            fields=[
                ("label", models.CharField(max_length=100, primary_key=True, serialize=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
