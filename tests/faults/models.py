from django.db import models

from staging.api import StagedRow


class StagedScript(StagedRow):
    """Its steps say what posting it does."""

    steps = models.TextField(blank=True)


class StagedSignal(StagedRow):
    """The same, but posted on arrival."""

    steps = models.TextField(blank=True)
