from django.db import models
from django.db.models import Func, Q, Value
from django.db.models.functions import Upper
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from staging.api import StagedLine, StagedRow
from staging.ledger.models.periods import at_most_a_year_ahead


def voucher_key(journal: str, number: str) -> tuple[Upper, Upper]:
    """Return what identifies a voucher, ignoring case and the leading zeros that a spreadsheet would remove."""
    return Upper(journal), Upper(Func(models.F(number), Value("0"), function="ltrim", output_field=models.CharField()))


class Account(models.Model):
    # Translators: This is the number of an account, a voucher, an item or an order.
    number = models.CharField(_("number"), max_length=200, unique=True)
    name = models.CharField(_("name"), max_length=200, blank=True)
    blocked = models.BooleanField(_("blocked"), default=False)

    class Meta:
        verbose_name = _("account")
        verbose_name_plural = _("accounts")
        permissions = [("unblock_account", "Can unblock an account")]

    def __str__(self) -> str:
        return f"{self.number} {self.name}".strip()


class StagedAccount(StagedRow):
    number = models.CharField(_("number"), max_length=200)
    name = models.CharField(_("name"), max_length=200, blank=True)
    blocked = models.BooleanField(_("blocked"), null=True, blank=True)

    class Meta:
        verbose_name = _("staged account")
        verbose_name_plural = _("staged accounts")


class StagedVoucher(StagedRow):
    journal = models.CharField(_("journal"), max_length=20, blank=True)
    # Translators: A voucher is one balanced journal entry with its lines (Beleg, écriture).
    voucher = models.CharField(
        _("voucher"), max_length=60, help_text=_("Its number, which stops it from being posted twice.")
    )
    posting_date = models.DateField(_("posting date"), validators=[at_most_a_year_ahead])
    currency = models.CharField(_("currency"), max_length=3, blank=True)

    class Meta:
        verbose_name = _("staged voucher")
        verbose_name_plural = _("staged vouchers")


class StagedVoucherLine(StagedLine):
    document = models.ForeignKey(StagedVoucher, models.CASCADE, related_name="lines")
    account = models.CharField(_("account"), max_length=200)
    # Translators: Debit and credit are the two sides of a ledger entry (Soll and Haben).
    debit = models.DecimalField(_("debit"), max_digits=19, decimal_places=4, blank=True)
    credit = models.DecimalField(_("credit"), max_digits=19, decimal_places=4, blank=True)
    description = models.TextField(_("description"), blank=True)

    class Meta:
        verbose_name = _("staged voucher line")
        verbose_name_plural = _("staged voucher lines")
        default_permissions = ()


class Voucher(models.Model):
    # Translators: A journal is a book of vouchers, such as sales or bank.
    journal = models.CharField(_("journal"), max_length=20, blank=True)
    number = models.CharField(_("number"), max_length=60)
    posting_date = models.DateField(_("posting date"))
    amount = models.DecimalField(_("debits"), max_digits=28, decimal_places=4)
    currency = models.CharField(_("currency"), max_length=3)
    source = models.OneToOneField(
        StagedVoucher, models.PROTECT, null=True, related_name="posted", verbose_name=pgettext_lazy("column", "source")
    )
    # Translators: This names the posting that this one cancels.
    reverses = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        related_name="reversals",
        db_index=False,
        verbose_name=pgettext_lazy("column", "reverses"),
    )
    reversed_by = models.CharField(_("reversed by"), max_length=200, blank=True, db_default="")
    # A reversal keeps its reason here.
    description = models.TextField(_("description"), blank=True, db_default="")
    # A voucher that holds its number keeps out duplicates. This is off for a reversal and for the voucher it reversed.
    holds_number = models.BooleanField(db_default=True)
    # This is the first day of the voucher's financial year, as the setting defined it at the time of posting. It serves
    # only the unique constraint, which stops two copies that post at the same time. A stored voucher may have no value
    # here, so posting compares new vouchers with stored ones by their dates.
    year_start = models.DateField(null=True)
    # If the posting date was corrected, this is the date that the voucher arrived with, as a second copy would.
    first_date = models.DateField(null=True)

    class Meta:
        verbose_name = _("voucher")
        verbose_name_plural = _("vouchers")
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
        words = gettext("Reversal of {number}") if self.reverses_id else gettext("Voucher {number}")
        return words.format(number=" ".join(filter(None, [self.journal, self.number])))


class LedgerEntry(models.Model):
    voucher = models.ForeignKey(Voucher, models.PROTECT, related_name="entries", verbose_name=_("voucher"))
    # The account needs no index of its own, because it is the first column of ledger_entry_of_account.
    account = models.ForeignKey(Account, models.PROTECT, db_index=False, verbose_name=_("account"))
    posting_date = models.DateField(_("posting date"))
    debit = models.DecimalField(_("debit"), max_digits=19, decimal_places=4)
    credit = models.DecimalField(_("credit"), max_digits=19, decimal_places=4)
    currency = models.CharField(_("currency"), max_length=3)
    description = models.TextField(_("description"), blank=True, db_default="")
    source_line = models.IntegerField(_("line"), null=True)

    class Meta:
        verbose_name = _("ledger entry")
        verbose_name_plural = _("ledger entries")
        default_permissions = ("view",)
        indexes = [models.Index(fields=["account", "posting_date"], name="ledger_entry_of_account")]

    def __str__(self) -> str:
        return gettext("Entry {id}").format(id=self.pk)
