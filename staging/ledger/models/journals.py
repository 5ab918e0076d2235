from django.db import models
from django.db.models import Func, Q, Value
from django.db.models.functions import Upper

from staging.api import StagedLine, StagedRow
from staging.ledger.models.periods import at_most_a_year_ahead


def voucher_key(journal: str, number: str) -> tuple[Upper, Upper]:
    """Without case, and without the leading zeros that a spreadsheet would take away."""
    return Upper(journal), Upper(Func(models.F(number), Value("0"), function="ltrim", output_field=models.CharField()))


class Account(models.Model):
    number = models.CharField(max_length=200, unique=True)
    name = models.CharField(max_length=200, blank=True)
    blocked = models.BooleanField(default=False)

    class Meta:
        permissions = [("unblock_account", "Can unblock an account")]

    def __str__(self) -> str:
        return f"{self.number} {self.name}".strip()


class StagedAccount(StagedRow):
    number = models.CharField(max_length=200)
    name = models.CharField(max_length=200, blank=True)
    blocked = models.BooleanField(null=True, blank=True)


class StagedVoucher(StagedRow):
    journal = models.CharField(max_length=20, blank=True)
    voucher = models.CharField(max_length=60, help_text="Its number, which stops it from being posted twice.")
    posting_date = models.DateField(validators=[at_most_a_year_ahead])
    currency = models.CharField(max_length=3, blank=True)


class StagedVoucherLine(StagedLine):
    document = models.ForeignKey(StagedVoucher, models.CASCADE, related_name="lines")
    account = models.CharField(max_length=200)
    debit = models.DecimalField(max_digits=19, decimal_places=4, blank=True)
    credit = models.DecimalField(max_digits=19, decimal_places=4, blank=True)
    description = models.TextField(blank=True)

    class Meta:
        default_permissions = ()


class Voucher(models.Model):
    journal = models.CharField(max_length=20, blank=True)
    number = models.CharField(max_length=60)
    posting_date = models.DateField()
    amount = models.DecimalField("debits", max_digits=28, decimal_places=4)
    currency = models.CharField(max_length=3)
    source = models.OneToOneField(StagedVoucher, models.PROTECT, null=True, related_name="posted")
    reverses = models.ForeignKey("self", models.PROTECT, null=True, related_name="reversals", db_index=False)
    reversed_by = models.CharField(max_length=200, blank=True, db_default="")
    description = models.TextField(blank=True, db_default="")  # of a reversal, its reason
    holds_number = models.BooleanField(db_default=True)  # off for a reversal, and for what it reversed
    # The first day of its financial year, as that was defined when it was posted. It only lets the unique constraint
    # stop two vouchers that post at the same time. Stored vouchers, which may have none, are compared by their dates.
    year_start = models.DateField(null=True)
    # The date that it came with, if it was posted on another. A second copy will come with that date too.
    first_date = models.DateField(null=True)

    class Meta:
        default_permissions = ("view",)
        permissions = [("reverse_voucher", "Can reverse a voucher")]
        constraints = [
            models.UniqueConstraint(
                *voucher_key("journal", "number"),
                "year_start",
                condition=Q(holds_number=True),
                name="ledger_voucher_once",
            ),
            models.UniqueConstraint(
                fields=["reverses"], condition=Q(reverses__isnull=False), name="ledger_voucher_reversed_once"
            ),
            models.CheckConstraint(condition=~Q(currency=""), name="ledger_voucher_has_currency"),
        ]

    def __str__(self) -> str:
        return " ".join(filter(None, ["Reversal of" if self.reverses_id else "Voucher", self.journal, self.number]))


class LedgerEntry(models.Model):
    voucher = models.ForeignKey(Voucher, models.PROTECT, related_name="entries")
    account = models.ForeignKey(Account, models.PROTECT, db_index=False)  # it leads the index of dates
    posting_date = models.DateField()
    debit = models.DecimalField(max_digits=19, decimal_places=4)
    credit = models.DecimalField(max_digits=19, decimal_places=4)
    currency = models.CharField(max_length=3)
    description = models.TextField(blank=True, db_default="")
    source_line = models.IntegerField("line", null=True)

    class Meta:
        verbose_name_plural = "ledger entries"
        default_permissions = ("view",)
        indexes = [models.Index(fields=["account", "posting_date"], name="ledger_entry_of_account")]

    def __str__(self) -> str:
        return f"Entry {self.pk}"
