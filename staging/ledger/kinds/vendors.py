from collections.abc import Iterable
from unicodedata import normalize

from django.db.models import QuerySet

from batchjobs.kit import db
from staging.api import Kind
from staging.ledger.keys import composed
from staging.ledger.models import StagedVendor, Vendor

from .common import names, upsert


class Vendors(Kind):
    name = "vendors"
    model = StagedVendor
    synonyms = {
        "account": names(
            "vendor account, supplier account, vendor no, supplier no, vendor id, supplier id, code",
            "Konto, Kreditorennummer, Lieferantennummer, compte, code fournisseur, cuenta, código, leveranciersnummer",
            "crediteurnummer, conto, codice, codice fornitore, conta",
        ),
        "name": names(
            "vendor name, supplier name, nom, raison sociale, nombre, razón social, naam, nome, ragione sociale"
        ),
        "blocked": names("on hold, gesperrt, bloqué, bloqueado, geblokkeerd, bloccato"),
    }
    post_on_arrival = False

    def lane(self, row: StagedVendor) -> str:
        return "vendors"  # so that the last of two rows for an account wins

    def post_many(self, rows: QuerySet[StagedVendor]) -> None:
        staged = list(rows.values_list(composed("account"), "name", "blocked"))
        stored = _stored_spellings({account for account, _, _ in staged})
        given = ({"account": stored.get(key, key), "name": name, "blocked": blocked} for key, name, blocked in staged)
        upsert(Vendor, "account", given)

    def postings(self, row: StagedVendor) -> Iterable[Vendor]:
        return Vendor.objects.filter(
            account__in=[row.account, *(normalize(form, row.account) for form in ("NFC", "NFD"))]
        )


def new_or_unblocked(rows: QuerySet[StagedVendor], flags: set[str]) -> dict[str, list[str]]:
    staged = list(rows.order_by("account").values_list("account", "name", "blocked"))
    known = dict(
        Vendor.objects.filter(db.among("account", [row[0] for row in staged])).values_list("account", "blocked")
    )
    return {
        "New vendors": [f"{account} {name}" for account, name, _ in staged if account not in known],
        "Vendors that it unblocks": [
            account for account, _, blocked in staged if known.get(account) and blocked is False
        ],
    }


def _stored_spellings(accounts: set[str]) -> dict[str, str]:
    """Those of the accounts that are stored in Unicode's other form, and in no other."""
    decomposed = {normalize("NFD", account): account for account in accounts if not account.isascii()}
    found = set(
        Vendor.objects.filter(account__in=[*decomposed, *decomposed.values()]).values_list("account", flat=True)
    )
    return {account: other for other, account in decomposed.items() if other in found and account not in found}
