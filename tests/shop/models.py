"""A project's own app, as the tests imagine one."""

from django.db import models
from django.db.models.functions import Now

from staging.api import StagedRow


class Mark(models.Model):
    """Something that a task wrote."""

    text = models.TextField()


class Account(models.Model):
    name = models.CharField(max_length=40, unique=True)


class StagedPayment(StagedRow):
    payee = models.CharField(max_length=40)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    currency = models.CharField(max_length=3, default="EUR")
    method = models.CharField(max_length=4, choices=[("bank", "Bank transfer"), ("cash", "Cash")], default="bank")

    class Meta:
        ordering = ["-payee"]  # which must reach neither the claims nor the totals


class Payment(models.Model):
    """Without a unique key on its row, so that a second posting would show."""

    row = models.ForeignKey(StagedPayment, models.PROTECT)
    account = models.ForeignKey(Account, models.PROTECT, null=True)
    amount = models.DecimalField(max_digits=12, decimal_places=2)


class StagedReading(StagedRow):
    meter = models.CharField(max_length=20)
    value = models.IntegerField()
    taken_at = models.DateTimeField(db_default=Now())


class Transfer(models.Model):
    iban = models.CharField(max_length=34)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    file = models.CharField(max_length=100, default="")
