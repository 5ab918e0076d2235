from django.db import models

from staging.api import StagedRow


class StagedBill(StagedRow):
    company = models.CharField(max_length=10)
    supplier = models.CharField(max_length=60)
    amount = models.DecimalField(max_digits=12, decimal_places=2)


class Note(models.Model):
    id = models.BigAutoField(primary_key=True)
    text = models.TextField()
