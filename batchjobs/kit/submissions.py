"""Forms that have been sent and acted on. It is a table of the app, and is here because the kit's admin needs it."""

from datetime import timedelta

from django.db import models
from django.db.models.functions import Now

KEPT = timedelta(days=30)


class Submission(models.Model):
    key = models.CharField(max_length=64, primary_key=True)
    # The URL to which the view redirected.
    location = models.TextField(db_default="")
    # The messages that the view showed, as HTML.
    said = models.JSONField(db_default=[])
    at = models.DateTimeField(db_default=Now(), db_index=True)

    class Meta:
        default_permissions = ()


def forget_old_submissions() -> None:
    Submission.objects.filter(at__lt=Now() - KEPT).delete()
