"""Which vendor a text means: an account, or else a name or an account that one vendor alone has, however spelled."""

import re
from hashlib import blake2b
from typing import Any

from django.db.models import BigIntegerField, F, Func, Min, QuerySet, TextField
from django.db.models.expressions import RawSQL

from batchjobs.kit import db
from staging.ledger.keys import name_key
from staging.ledger.models import StagedInvoice, Vendor

# In turn: the exact account; the one account that differs only in case; the one name; and, if no vendor bears the name,
# the one account that is spaced otherwise. The key is worked out once: in a scan of the vendors it would be for each.
_MATCH = """coalesce(
    (SELECT v.id FROM staging_ledger_vendor v WHERE v.account = %(text)s),
    (SELECT coalesce(
        (SELECT min(v.id) FROM staging_ledger_vendor v
         WHERE v.account_key = sent.key AND upper(v.account) = upper(%(text)s) HAVING count(*) = 1),
        (SELECT min(v.id) FROM staging_ledger_vendor v WHERE v.name_key = sent.key HAVING count(*) = 1),
        CASE WHEN NOT EXISTS (SELECT FROM staging_ledger_vendor v WHERE v.name_key = sent.key OFFSET 0) THEN
            (SELECT min(v.id) FROM staging_ledger_vendor v WHERE v.account_key = sent.key HAVING count(*) = 1) END)
     FROM (SELECT %(spelling)s AS key OFFSET 0) sent))"""


class VendorId(Func):
    """For a staged invoice. The subqueries run in turn, so an exact account costs one index lookup."""

    output_field = BigIntegerField()

    def __init__(self) -> None:
        super().__init__(F("vendor"), name_key("vendor"))

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        (text, _), (spelling, params) = map(compiler.compile, self.source_expressions)
        return _MATCH % {"text": text, "spelling": spelling}, params


def ambiguous(unmatched: set[str]) -> set[str]:
    """Those of the texts that failed to match because several vendors bear the name."""
    if not unmatched:
        return set()
    spelling = name_key(RawSQL("sent.text", [], TextField()))
    namesakes = Vendor.objects.filter(name_key=spelling).values("pk")
    statement = "SELECT text FROM unnest(:texts::text[]) sent(text) WHERE EXISTS (:namesakes OFFSET 0)"
    return {text for (text,) in db.fetch_by_index(statement, texts=list(unmatched), namesakes=namesakes)}


def create_missing(rows: QuerySet[StagedInvoice]) -> list[str]:
    """A text that looks like an account becomes one. A name gets an account made from it, the same in every import.

    Returns the names of the new vendors.
    """
    vendors = [Vendor(account=_account_for(text, key), name=text) for key, text in missing(rows).items()]
    Vendor.objects.bulk_create(
        sorted(vendors, key=lambda vendor: vendor.account), ignore_conflicts=True, batch_size=5000
    )
    return sorted(vendor.name for vendor in vendors)


def missing(rows: QuerySet[StagedInvoice]) -> dict[str, str]:
    """By its key, the first spelling of each vendor that does not exist."""
    named = rows.exclude(vendor="").exclude(invoice_date=None, amount=None)  # which may be any text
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
