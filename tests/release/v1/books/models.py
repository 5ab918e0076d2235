from django.db import models

from staging.api import StagedRow


class StagedAccount(StagedRow):
    number = models.CharField(max_length=20)
    company = models.CharField(max_length=20, blank=True)
    lines = models.IntegerField(default=0)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    currency = models.CharField(max_length=3, default="EUR")


class Account(models.Model):
    source = models.OneToOneField(StagedAccount, models.PROTECT)
    number = models.CharField(max_length=20)


class StagedTick(StagedRow):
    terminal = models.CharField(max_length=20)
    value = models.IntegerField()


class Note(models.Model):
    text = models.TextField()
