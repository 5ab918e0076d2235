from collections.abc import Iterable

from django.db.models import QuerySet

from staging.api import Kind, RowError
from staging.ledger.kinds.common import changes_to, names, upsert_unless_twins
from staging.ledger.kinds.journal_headers import ACCOUNT
from staging.ledger.models import Account, StagedAccount


class Accounts(Kind):
    name = "accounts"
    model = StagedAccount
    synonyms = {
        "number": ["account", "code", *ACCOUNT],
        "name": names("account name, description, Bezeichnung, CompteLib, libellé, intitulé, nombre, naam, nome"),
        "blocked": names("gesperrt, bloqué, bloqueado, geblokkeerd, bloccato"),
    }
    post_on_arrival = False

    def lane(self, row: StagedAccount) -> str:
        # All rows share one lane, so that the later of two rows for the same number wins.
        return "accounts"

    def post_many(self, rows: QuerySet[StagedAccount]) -> dict[int, list[RowError]]:
        given = {row.pk: {"number": row.number, "name": row.name, "blocked": row.blocked} for row in rows}
        return upsert_unless_twins(Account, "number", given, "DUPLICATE_ACCOUNT")

    def postings(self, row: StagedAccount) -> Iterable[Account]:
        return Account.objects.filter(number=row.number)


def changed_accounts(rows: QuerySet[StagedAccount], flags: set[str]) -> dict[str, list[str]]:
    return changes_to(Account, "number", rows)
