from collections.abc import Iterable
from unicodedata import normalize

from django.db.models import QuerySet

from staging.api import Kind, RowError
from staging.ledger.keys import composed
from staging.ledger.models import StagedVendor, Vendor

from .common import changes_to, names, upsert_unless_twins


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
        # All rows share one lane, so that the later of two rows for the same account wins.
        return "vendors"

    def post_many(self, rows: QuerySet[StagedVendor]) -> dict[int, list[RowError]]:
        staged = list(rows.values_list("pk", composed("account"), "name", "blocked"))
        stored = _stored_spellings({account for _, account, _, _ in staged})
        given = {
            pk: {"account": stored.get(account, account), "name": name, "blocked": blocked}
            for pk, account, name, blocked in staged
        }
        return upsert_unless_twins(Vendor, "account", given, "DUPLICATE_VENDOR")

    def postings(self, row: StagedVendor) -> Iterable[Vendor]:
        return Vendor.objects.filter(
            account__in=[row.account, *(normalize(form, row.account) for form in ("NFC", "NFD"))]
        )


def changed_vendors(rows: QuerySet[StagedVendor], flags: set[str]) -> dict[str, list[str]]:
    return changes_to(Vendor, "account", rows)


def _stored_spellings(accounts: set[str]) -> dict[str, str]:
    """Map each account that is stored only in Unicode's decomposed form (NFD) to that stored spelling."""
    decomposed = {normalize("NFD", account): account for account in accounts if not account.isascii()}
    found = set(
        Vendor.objects.filter(account__in=[*decomposed, *decomposed.values()]).values_list("account", flat=True)
    )
    return {account: other for other, account in decomposed.items() if other in found and account not in found}
