from django.db import models

from staging.api import StagedRow


class StagedCharge(StagedRow):
    vendor = models.CharField(max_length=20)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    work = models.CharField(max_length=20)


class Charge(models.Model):
    source = models.OneToOneField(StagedCharge, models.PROTECT)
    vendor = models.ForeignKey("staging_ledger.Vendor", models.PROTECT, db_constraint=False, related_name="+")
    amount = models.DecimalField(max_digits=12, decimal_places=2)


class StagedBill(StagedRow):
    company = models.CharField(max_length=10)
    supplier = models.CharField(max_length=20)
    amount = models.DecimalField(max_digits=12, decimal_places=2)


class SalesOrder(models.Model):
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    invoiced = models.BooleanField()

    class Meta:  # for the textbook loop, which would otherwise read past all that it has done
        indexes = [models.Index(fields=["id"], condition=models.Q(invoiced=False), name="speed_open_orders")]


class SalesInvoice(models.Model):
    order = models.OneToOneField(SalesOrder, models.PROTECT)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
