from django.db import models
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from staging.api import StagedRow
from staging.ledger.models.periods import at_most_a_year_ahead


class NumberSeries(models.Model):
    """A counter. Unlike a sequence, a row rolls back with its transaction, so the numbers have no gaps."""

    name = models.CharField(max_length=20, primary_key=True)
    last = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()


class StagedItem(StagedRow):
    description = models.CharField(_("description"), max_length=200)

    class Meta:
        verbose_name = _("staged item")
        verbose_name_plural = _("staged items")


class Item(models.Model):
    number = models.CharField(_("number"), max_length=20, unique=True)
    description = models.CharField(_("description"), max_length=200)
    blocked = models.BooleanField(_("blocked"), default=False)
    source = models.OneToOneField(
        StagedItem,
        models.PROTECT,
        null=True,
        editable=False,
        related_name="item",
        verbose_name=pgettext_lazy("column", "source"),
    )

    class Meta:
        verbose_name = _("item")
        verbose_name_plural = _("items")
        default_permissions = ("add", "change", "view")

    def __str__(self) -> str:
        return f"{self.number} {self.description}"

    @classmethod
    def issue_numbers(cls, count: int) -> list[str]:
        """Return the next item numbers that are not in use. Call this in the transaction that creates the items."""
        series, _is_new = NumberSeries.objects.select_for_update().get_or_create(name="item")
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
    # Translators: This is the short name of a place where stock is kept.
    code = models.CharField(_("code"), max_length=20, unique=True)

    class Meta:
        verbose_name = _("location")
        verbose_name_plural = _("locations")
        ordering = ["code"]

    def __str__(self) -> str:
        return self.code


class ProductionOrder(models.Model):
    number = models.CharField(_("number"), max_length=40, unique=True)
    # Translators: An item is an article that is made and kept in stock.
    item = models.ForeignKey(Item, models.PROTECT, verbose_name=_("item"))
    # Translators: A location is a place where stock is kept.
    location = models.ForeignKey(
        Location,
        models.PROTECT,
        null=True,
        blank=True,
        help_text=_("For reports that name none."),
        verbose_name=_("location"),
    )
    finished_quantity = models.DecimalField(
        _("finished quantity"), max_digits=22, decimal_places=4, default=0, editable=False
    )
    finished = models.BooleanField(pgettext_lazy("production order", "finished"), default=False)

    class Meta:
        verbose_name = _("production order")
        verbose_name_plural = _("production orders")

    def __str__(self) -> str:
        return self.number


class StagedOutput(StagedRow):
    order = models.CharField(pgettext_lazy("production order", "order"), max_length=40)
    quantity = models.DecimalField(
        _("quantity"), max_digits=16, decimal_places=4, help_text=_("Negative to correct an earlier report.")
    )
    location = models.CharField(_("location"), max_length=20, blank=True, help_text=_("Empty for the order's."))
    posting_date = models.DateField(
        _("posting date"),
        null=True,
        blank=True,
        validators=[at_most_a_year_ahead],
        help_text=_("Empty for the day it was received."),
    )
    finished = models.BooleanField(
        pgettext_lazy("production order", "finished"), default=False, help_text=_("Closes the order.")
    )

    class Meta:
        verbose_name = pgettext_lazy("one row", "staged production output")
        verbose_name_plural = _("staged production output")


class ItemLedgerEntry(models.Model):
    order = models.ForeignKey(ProductionOrder, models.PROTECT, verbose_name=pgettext_lazy("production order", "order"))
    item = models.ForeignKey(Item, models.PROTECT, verbose_name=_("item"))
    location = models.ForeignKey(Location, models.PROTECT, verbose_name=_("location"))
    quantity = models.DecimalField(_("quantity"), max_digits=16, decimal_places=4)
    posting_date = models.DateField(_("posting date"))
    source = models.OneToOneField(
        StagedOutput, models.PROTECT, null=True, related_name="entry", verbose_name=pgettext_lazy("column", "source")
    )

    class Meta:
        verbose_name = _("item ledger entry")
        verbose_name_plural = _("item ledger entries")
        default_permissions = ("view",)

    def __str__(self) -> str:
        return gettext("Item ledger entry {id}").format(id=self.pk)


class Stock(models.Model):
    item = models.ForeignKey(Item, models.PROTECT, db_index=False, verbose_name=_("item"))
    location = models.ForeignKey(Location, models.PROTECT, verbose_name=_("location"))
    quantity = models.DecimalField(_("on hand"), max_digits=22, decimal_places=4, default=0)

    class Meta:
        verbose_name = _("stock level")
        verbose_name_plural = _("stock levels")
        default_permissions = ("view",)
        constraints = [models.UniqueConstraint(fields=["item", "location"], name="ledger_stock_once")]

    def __str__(self) -> str:
        return gettext("{item} at {location}").format(item=self.item, location=self.location)
