"""Finding the vendor that a text means: by its exact account, or by a name or account that only one vendor has."""

import re
from hashlib import blake2b
from typing import Any

from django.db.models import BigIntegerField, F, Func, Min, QuerySet, TextField
from django.db.models.expressions import RawSQL

from batchjobs.kit import db, watched
from staging.ledger.keys import name_key
from staging.ledger.models import StagedInvoice, Vendor

# This expression tries, in turn: the exact account; the only account that differs just in case; the only vendor with
# that name; and, if no vendor has the name, the only account that differs in spacing. The subquery `sent` computes the
# text's key once. Otherwise a scan of the vendors would compute it again for each vendor. `VendorId` fills in the two
# placeholders, as Django does for any Func.
_MATCH = """coalesce(
    (SELECT v.id FROM staging_ledger_vendor v WHERE v.account = %(text)s),
    (SELECT coalesce(
        (SELECT min(v.id) FROM staging_ledger_vendor v
         WHERE v.account_key = sent.key AND upper(v.account) = upper(%(text)s) HAVING count(*) = 1),
        (SELECT min(v.id) FROM staging_ledger_vendor v WHERE v.name_key = sent.key HAVING count(*) = 1),
        CASE WHEN NOT EXISTS (SELECT FROM staging_ledger_vendor v WHERE v.name_key = sent.key
                              OFFSET 0 /* do not flatten */) THEN
            (SELECT min(v.id) FROM staging_ledger_vendor v WHERE v.account_key = sent.key HAVING count(*) = 1) END)
     FROM (SELECT %(spelling)s AS key OFFSET 0 /* do not flatten */) sent))"""
_TEXTS_THAT_ARE_NAMES = """
SELECT text FROM unnest(:texts::text[]) sent(text) WHERE EXISTS (:namesakes OFFSET 0 /* do not flatten */)
"""


class VendorId(Func):
    """The id of a staged invoice's vendor, or null. An exact account is tried first, and costs one index lookup."""

    output_field = BigIntegerField()

    def __init__(self) -> None:
        super().__init__(F("vendor"), name_key("vendor"))

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        (text, _), (spelling, params) = map(compiler.compile, self.source_expressions)
        return _MATCH % {"text": text, "spelling": spelling}, params


def ambiguous(unmatched: set[str]) -> set[str]:
    """Return those of the texts that matched no vendor because several vendors have that name."""
    if not unmatched:
        return set()
    spelling = name_key(RawSQL("sent.text", [], TextField()))
    namesakes = Vendor.objects.filter(name_key=spelling).values("pk")
    return {text for (text,) in db.fetch_by_index(_TEXTS_THAT_ARE_NAMES, texts=list(unmatched), namesakes=namesakes)}


def create_missing(rows: QuerySet[StagedInvoice]) -> list[str]:
    """Create the vendors that the rows name and that do not exist, and return their names.

    A text that looks like an account becomes the account. Any other gets an account that is derived from the text, and
    so is the same in every import.
    """
    vendors = [Vendor(account=_account_for(text, key), name=text) for key, text in missing(rows).items()]
    with watched.changes_among(Vendor.objects.filter(db.among("account", [vendor.account for vendor in vendors]))):
        Vendor.objects.bulk_create(
            sorted(vendors, key=lambda vendor: vendor.account), ignore_conflicts=True, batch_size=5000
        )
    return sorted(vendor.name for vendor in vendors)


def missing(rows: QuerySet[StagedInvoice]) -> dict[str, str]:
    """Return the first spelling of each vendor that does not exist, by its name key."""
    # A row with neither a date nor an amount may be a stray line, whose vendor cell could hold any text.
    named = rows.exclude(vendor="").exclude(invoice_date=None, amount=None)
    texts = named.values("vendor").annotate(first=Min("pk"), key=name_key("vendor")).order_by("first")
    new: dict[str, str] = {}
    for text, key in texts.values_list("vendor", "key"):
        new.setdefault(key, text)
    for column in ("account_key", "name_key"):
        for known in Vendor.objects.filter(db.among(column, new)).values_list(column, flat=True):
            new.pop(known, None)
    return new


def _account_for(text: str, key: str) -> str:
    return text if re.fullmatch(r"\S{1,20}", text) else f"V-{blake2b(key.encode(), digest_size=6).hexdigest().upper()}"
