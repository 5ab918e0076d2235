from django.db import models
from django.db.models import Func, Q, Value
from django.db.models.functions import Upper

from staging.api import StagedLine, StagedRow
from staging.ledger.models.periods import at_most_a_year_ahead


def voucher_key(journal: str, number: str) -> tuple[Upper, Upper]:
    """Return what identifies a voucher, ignoring case and the leading zeros that a spreadsheet would remove."""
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
    # A reversal keeps its reason here.
    description = models.TextField(blank=True, db_default="")
    # A voucher that holds its number keeps out duplicates. This is off for a reversal and for the voucher it reversed.
    holds_number = models.BooleanField(db_default=True)
    # This is the first day of the voucher's financial year, as the setting defined it at the time of posting. It serves
    # only the unique constraint, which stops two copies that post at the same time. A stored voucher may have no value
    # here, so posting compares new vouchers with stored ones by their dates.
    year_start = models.DateField(null=True)
    # If the posting date was corrected, this is the date that the voucher arrived with, as a second copy would.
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
    # The account needs no index of its own, because it is the first column of ledger_entry_of_account.
    account = models.ForeignKey(Account, models.PROTECT, db_index=False)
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
