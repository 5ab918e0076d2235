from django.db import models

from staging.api import StagedRow
from staging.ledger.models.periods import at_most_a_year_ahead


class NumberSeries(models.Model):
    """A counter. Unlike a sequence, a row rolls back with its transaction, so the numbers have no gaps."""

    name = models.CharField(max_length=20, primary_key=True)
    last = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()


class StagedItem(StagedRow):
    description = models.CharField(max_length=200)


class Item(models.Model):
    number = models.CharField(max_length=20, unique=True)
    description = models.CharField(max_length=200)
    blocked = models.BooleanField(default=False)
    source = models.OneToOneField(StagedItem, models.PROTECT, null=True, editable=False, related_name="item")

    class Meta:
        default_permissions = ("add", "change", "view")

    def __str__(self) -> str:
        return f"{self.number} {self.description}"

    @classmethod
    def issue_numbers(cls, count: int) -> list[str]:
        """Return the next item numbers that are not in use. Call this in the transaction that creates the items."""
        series, _ = NumberSeries.objects.select_for_update().get_or_create(name="item")
        numbers: list[str] = []
        while missing := count - len(numbers):
            offered = [f"{series.last + step + 1:08}" for step in range(missing)]
            series.last += missing
            numbers += sorted(
                set(offered) - set(cls.objects.filter(number__in=offered).values_list("number", flat=True))
            )
        series.save()
        return numbers


class Location(models.Model):
    code = models.CharField(max_length=20, unique=True)

    class Meta:
        ordering = ["code"]

    def __str__(self) -> str:
        return self.code


class ProductionOrder(models.Model):
    number = models.CharField(max_length=40, unique=True)
    item = models.ForeignKey(Item, models.PROTECT)
    location = models.ForeignKey(
        Location, models.PROTECT, null=True, blank=True, help_text="For reports that name none."
    )
    finished_quantity = models.DecimalField(max_digits=22, decimal_places=4, default=0, editable=False)
    finished = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.number


class StagedOutput(StagedRow):
    order = models.CharField(max_length=40)
    quantity = models.DecimalField(max_digits=16, decimal_places=4, help_text="Negative to correct an earlier report.")
    location = models.CharField(max_length=20, blank=True, help_text="Empty for the order's.")
    posting_date = models.DateField(
        null=True, blank=True, validators=[at_most_a_year_ahead], help_text="Empty for the day it was received."
    )
    finished = models.BooleanField(default=False, help_text="Closes the order.")

    class Meta:
        verbose_name = "staged production output"
        verbose_name_plural = "staged production output"


class ItemLedgerEntry(models.Model):
    order = models.ForeignKey(ProductionOrder, models.PROTECT)
    item = models.ForeignKey(Item, models.PROTECT)
    location = models.ForeignKey(Location, models.PROTECT)
    quantity = models.DecimalField(max_digits=16, decimal_places=4)
    posting_date = models.DateField()
    source = models.OneToOneField(StagedOutput, models.PROTECT, null=True, related_name="entry")

    class Meta:
        verbose_name_plural = "item ledger entries"
        default_permissions = ("view",)

    def __str__(self) -> str:
        return f"Item ledger entry {self.pk}"


class Stock(models.Model):
    item = models.ForeignKey(Item, models.PROTECT, db_index=False)
    location = models.ForeignKey(Location, models.PROTECT)
    quantity = models.DecimalField("on hand", max_digits=22, decimal_places=4, default=0)

    class Meta:
        verbose_name = "stock level"
        default_permissions = ("view",)
        constraints = [models.UniqueConstraint(fields=["item", "location"], name="ledger_stock_once")]

    def __str__(self) -> str:
        return f"{self.item} at {self.location}"
