import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0016_calls_and_deliveries"),
    ]

    operations = [
        migrations.AddField(
            model_name="batchjob",
            name="keep_days",
            field=models.IntegerField(
                blank=True,
                help_text="How long the clean-up leaves this job's runs. Empty for its own number of days.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(36500),
                ],
                verbose_name="days of history",
            ),
        ),
    ]
