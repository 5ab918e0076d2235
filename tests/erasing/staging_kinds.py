from django.db.models import F

from staging.api import ERASED, DocumentKind, Kind, RowError, register
from tests.erasing.models import Debit, StagedDebit, StagedPayroll, StagedPayrollLine


@register(personal=["payer", "iban", "born"], results=True)
class Debits(Kind):
    """The reference says how the row misbehaves."""

    name, model, bulk_fields = "debits", StagedDebit, ["payer"]

    def post(self, row):
        print(f"Debiting {row.payer!r}")
        if row.reference.startswith("refused"):
            raise RowError("NO_MANDATE", f"{row.payer.upper()} has no mandate for {row.iban[:9]}…")
        if row.reference.startswith("bug"):
            raise KeyError(row.iban)
        Debit.objects.create(row=row, payer=row.payer)
        return {"debited": row.payer, row.iban: 1}

    def document_key(self):
        return [F("reference")]

    def erase(self, rows):
        Debit.objects.filter(row__in=rows).update(payer=ERASED)


@register(personal=["person"])
class Payrolls(DocumentKind):
    name, model, line_model, key = "payrolls", StagedPayroll, StagedPayrollLine, ("number",)

    def post(self, row):
        pass
