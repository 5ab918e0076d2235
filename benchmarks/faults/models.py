"""No unique keys here: a second posting must show, and not be refused."""

from django.db import models

from staging.api import StagedRow


class StagedTick(StagedRow):
    terminal = models.CharField(max_length=20)
    number = models.IntegerField()


class Tick(models.Model):
    terminal = models.CharField(max_length=20)
    number = models.IntegerField()


class Effect(models.Model):
    """What a step of a recurring graph wrote."""

    job = models.BigIntegerField()
    run = models.BigIntegerField()
    occurrence = models.DateTimeField()
    step = models.CharField(max_length=20)


class Order(models.Model):
    shipped = models.BooleanField(default=False)
    is_bulk = models.BooleanField(default=False)


class Shipment(models.Model):
    order = models.BigIntegerField()


class Receipt(models.Model):
    """What an enqueued job wrote."""

    number = models.IntegerField()


class Payment(models.Model):
    file = models.CharField(max_length=60, default="")
