from django.db import models
from django.db.models import Case, Q, When
from django.db.models.functions import Collate
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from staging.api import StagedRow
from staging.ledger.keys import name_key, number_key, without_zeros
from staging.ledger.models.periods import at_most_a_year_ahead


class Vendor(models.Model):
    account = models.CharField(_("account"), max_length=60, unique=True)
    name = models.CharField(_("name"), max_length=200)
    blocked = models.BooleanField(_("blocked"), default=False)
    account_key = models.GeneratedField(
        expression=name_key("account"), output_field=models.TextField(), db_persist=True
    )
    name_key = models.GeneratedField(expression=name_key("name"), output_field=models.TextField(), db_persist=True)

    class Meta:
        verbose_name = _("vendor")
        verbose_name_plural = _("vendors")
        permissions = [("unblock_vendor", "Can unblock a vendor")]
        indexes = [
            models.Index(fields=["account_key"], name="ledger_vendor_account_key"),
            models.Index(fields=["name_key"], name="ledger_vendor_name_key"),
        ]

    def __str__(self) -> str:
        return self.account if self.name == self.account else f"{self.account} {self.name}"


class StagedVendor(StagedRow):
    account = models.CharField(_("account"), max_length=60)
    name = models.CharField(_("name"), max_length=200)
    blocked = models.BooleanField(_("blocked"), null=True, blank=True)

    class Meta:
        verbose_name = _("staged vendor")
        verbose_name_plural = _("staged vendors")


class StagedInvoice(StagedRow):
    vendor = models.CharField(
        _("vendor"), max_length=200, help_text=_("An account, or a name that one vendor alone has.")
    )
    invoice_number = models.CharField(
        _("invoice number"),
        max_length=100,
        help_text=_("Invoices need a number: it is what stops one from being posted twice."),
    )
    invoice_date = models.DateField(_("invoice date"), validators=[at_most_a_year_ahead])
    amount = models.DecimalField(
        _("amount"), max_digits=19, decimal_places=4, help_text=_("Negative for a credit note.")
    )
    currency = models.CharField(_("currency"), max_length=3, blank=True)
    description = models.TextField(_("description"), blank=True)
    posting_date = models.DateField(
        _("posting date"),
        null=True,
        blank=True,
        validators=[at_most_a_year_ahead],
        help_text=_("Empty for the invoice date."),
    )
    duplicate_allowed = models.BooleanField(_("duplicate allowed"), default=False, db_default=False, editable=False)

    class Meta:
        verbose_name = _("staged invoice")
        verbose_name_plural = _("staged invoices")
        permissions = [("override_duplicate", "Can let a duplicate invoice number through")]


class VendorTransaction(models.Model):
    # The vendor needs no index of its own, because it is the first column of ledger_number_once.
    vendor = models.ForeignKey(Vendor, models.PROTECT, db_index=False, verbose_name=_("vendor"))
    invoice_number = models.CharField(_("invoice number"), max_length=100)
    invoice_date = models.DateField(_("invoice date"))
    posting_date = models.DateField(_("posting date"))
    amount = models.DecimalField(_("amount"), max_digits=19, decimal_places=4)
    currency = models.CharField(_("currency"), max_length=3)
    description = models.TextField(_("description"), blank=True, db_default="")
    source = models.OneToOneField(
        StagedInvoice,
        models.PROTECT,
        null=True,
        related_name="transaction",
        verbose_name=pgettext_lazy("column", "source"),
    )
    reverses = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        related_name="reversals",
        db_index=False,
        verbose_name=pgettext_lazy("column", "reverses"),
    )
    reversed_by = models.CharField(_("reversed by"), max_length=200, blank=True, db_default="")
    # A transaction that holds its number keeps out duplicates. This is off for a reversal, for the transaction that it
    # reversed, and for a duplicate that was let through while another transaction holds the number.
    holds_number = models.BooleanField(db_default=True)
    # A lookalike has the same vendor, amount and currency, and the same number except for leading zeros. This is off
    # for a lookalike that was let through, until the transaction that it resembles is reversed.
    holds_lookalikes = models.BooleanField(db_default=True)
    number_key = models.GeneratedField(
        expression=number_key("invoice_number"), output_field=models.TextField(), db_persist=True
    )
    # The side is 1 for an invoice and -1 for a credit note, so the two may share a number. It is null if the number is
    # not held. Nulls never collide, so the unique index needs no condition, and also serves lookups by vendor.
    side = models.GeneratedField(
        expression=Case(When(holds_number=True, amount__lt=0, then=-1), When(holds_number=True, then=1)),
        output_field=models.SmallIntegerField(null=True),
        db_persist=True,
    )

    class Meta:
        verbose_name = _("vendor transaction")
        verbose_name_plural = _("vendor transactions")
        default_permissions = ("view",)
        permissions = [("reverse_vendortransaction", "Can reverse a posting")]
        indexes = [models.Index(fields=["vendor"], condition=Q(holds_lookalikes=False), name="ledger_lookalikes")]
        constraints = [
            models.UniqueConstraint(fields=["vendor", "number_key", "side"], name="ledger_number_once"),
            models.UniqueConstraint(
                "vendor",
                Collate(without_zeros("number_key"), "C"),
                "amount",
                "currency",
                condition=Q(holds_number=True, holds_lookalikes=True),
                name="ledger_lookalike_once",
            ),
            models.UniqueConstraint(
                fields=["reverses"], condition=Q(reverses__isnull=False), name="ledger_reversed_once"
            ),
            models.CheckConstraint(condition=~Q(currency=""), name="ledger_has_currency"),
        ]

    def __str__(self) -> str:
        if self.reverses_id:
            return gettext("Reversal of {number} (transaction {id})").format(number=self.invoice_number, id=self.pk)
        return gettext("{number} (transaction {id})").format(number=self.invoice_number, id=self.pk)
