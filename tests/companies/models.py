from django.db import models

from staging.api import StagedLine, StagedRow
from tests.companies import MODELS

exec(MODELS)


class StagedClaim(StagedRow):
    company = models.CharField(max_length=10)
    number = models.CharField(max_length=40)


class StagedClaimLine(StagedLine):
    document = models.ForeignKey(StagedClaim, models.CASCADE, related_name="lines")
    text = models.CharField(max_length=40)
    amount = models.DecimalField(max_digits=12, decimal_places=2)


class Contract(models.Model):
    code = models.CharField(max_length=40, primary_key=True)
    company = models.CharField(max_length=10)
