from django.db import models

from staging.api import StagedLine, StagedRow


class StagedDebit(StagedRow):
    reference = models.CharField(max_length=40)
    payer = models.CharField(max_length=60)
    iban = models.CharField(max_length=34, blank=True)
    born = models.DateField(blank=True)
    amount = models.DecimalField(max_digits=12, decimal_places=2)


class Debit(models.Model):
    row = models.OneToOneField(StagedDebit, models.PROTECT)
    payer = models.CharField(max_length=60)


class StagedPayroll(StagedRow):
    number = models.CharField(max_length=40)


class StagedPayrollLine(StagedLine):
    document = models.ForeignKey(StagedPayroll, models.CASCADE, related_name="lines")
    person = models.CharField(max_length=60)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
