from uuid import uuid4

from django.db import models

from staging.api import StagedRow


class Customer(models.Model):
    code = models.CharField(max_length=20, primary_key=True)
    region = models.CharField(max_length=20, default="north")


class Order(models.Model):
    """Its note says how it misbehaves."""

    customer = models.ForeignKey(Customer, models.CASCADE, null=True, related_name="orders")
    region = models.CharField(max_length=20, default="north")
    note = models.TextField(blank=True)
    invoiced = models.BooleanField(default=False)

    def __str__(self):
        return f"Order {self.pk}"


class Parcel(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid4)


class StagedCall(StagedRow):
    """For an outside service that is busy so many times."""

    line = models.CharField(max_length=20, default="A")
    busy = models.IntegerField(default=0)
    seconds = models.FloatField(default=0)
    log = models.TextField(blank=True)


class StagedLaneCall(StagedRow):
    line = models.CharField(max_length=20, default="A")
    busy = models.IntegerField(default=0)
    seconds = models.FloatField(default=0)
    log = models.TextField(blank=True)


class StagedLimitedCall(StagedRow):
    line = models.CharField(max_length=20, default="A")
    busy = models.IntegerField(default=0)
    seconds = models.FloatField(default=0)
    log = models.TextField(blank=True)


class StagedFetchedCall(StagedRow):
    line = models.CharField(max_length=20, default="A")
    busy = models.IntegerField(default=0)
    log = models.TextField(blank=True)
