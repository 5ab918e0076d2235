"""What speaks for or against a proposed mapping, for each ready-made kind that is imported from other systems."""

import re

from django.db.models import TextField
from django.db.models.expressions import RawSQL
from django.utils.translation import gettext_lazy as _

from batchjobs.kit import db
from staging.ledger.files import exports
from staging.ledger.keys import name_key
from staging.ledger.kinds.common import names
from staging.ledger.models import Account, Vendor
from staging.readers import Clues, MasterData

_COUNT_VENDORS = """
SELECT count(*) FROM unnest(:texts::text[]) sent(text) WHERE EXISTS (:by_account) OR EXISTS (:by_name)
"""


def _count_vendors(texts: set[str]) -> int:
    spelling = name_key(RawSQL("sent.text", [], TextField()))
    by_account, by_name = (Vendor.objects.filter(**{key: spelling}).values("pk") for key in ("account_key", "name_key"))
    return int(db.fetch_by_index(_COUNT_VENDORS, texts=list(texts), by_account=by_account, by_name=by_name)[0][0])


def _count_accounts(texts: set[str]) -> int:
    return Account.objects.filter(number__in=texts).count()


OF_INVOICES = Clues(
    exports=exports.OF_INVOICES,
    titles={
        "vendor": names(
            "partner, partner name, invoice partner name, contact name, party, party name, seller, beneficiary",
            "RUT proveedor, razón social, denominación emisor, emisor, credor, tiers",
        ),
        "invoice_number": names(
            "ref, reference, number, bill no, bill number, doc no, vendor invoice no, supplier invoice no",
            "transaction ref, transaction reference, transaction id, invoice ref, invoice reference",
            "folio, número de comprobante, comprobante",
        ),
        "invoice_date": names("bill date, invoice/bill date, doc date, issue date, fecha docto, fecha documento"),
        "amount": names(
            "sum, grand total, gross total, gross value, invoice total, invoice value, bill amount",
            "amount including VAT, amount incl VAT, amount inc VAT, amount including tax, monto total, imp total",
        ),
    },
    master_data={"vendor": MasterData(_("vendors"), _count_vendors)},
    other_documents=re.compile(r"\b(?:sales?|customer|accrec\w*|out_invoice|out_refund|venta|vente|verkauf\w*)\b"),
    row_key=("vendor", "invoice_number"),
)
OF_JOURNALS = Clues(
    exports=exports.OF_JOURNALS,
    titles={
        "voucher": names(
            "ref, reference, number, doc no, docnum, entry, journal entry, journal no, transaction no",
            "trans no, PieceRef, pièce",
        ),
        "posting_date": names("transaction date, journal date, entry date"),
        "account": names("accnt, acct, account name, g/l account no, gl code, nominal code"),
        "description": names("label, narration"),
    },
    master_data={"account": MasterData(_("accounts"), _count_accounts)},
    voucher_key=("journal", "voucher"),
)
OF_VENDORS = Clues(
    exports=exports.OF_VENDORS,
    titles={
        "account": names("no, id, account no, vendor code, supplier code"),
        "name": names("company name, contact name"),
    },
    row_key=("account",),
)
OF_ACCOUNTS = Clues(titles={"number": names("no, gl code, nominal code")}, row_key=("number",))
