from django.db.models import F

from books.models import Account, Note, StagedAccount, StagedTick
from staging.api import Kind, RowError, admin_url, register


@register
class Accounts(Kind):
    name = "accounts"
    model = StagedAccount
    group = "books"
    synonyms = {"number": ["Konto"]}
    bulk_fields = ["company"]
    reset_on_correction = {"lines": 0}
    import_flags = {"sign": "Turn the amounts' signs."}
    timeout = rate = key = line_model = results = "Names that the manual leaves to a kind's author"

    def post(self, row):
        if row.company == "closed":
            raise RowError("COMPANY_CLOSED", f"Account {row.number} is of a closed company", cause="A closed company")
        if row.company == "returned":
            return RowError("RETURNED", "Returned and not raised")
        return Account.objects.create(source=row, number=row.number)

    def screen(self, rows):
        return {row.pk: [RowError("RESERVED", "A reserved number")] for row in rows.filter(number="0000")}

    def document_key(self):
        return [F("number")]

    def after_import(self, rows, flags):
        if "sign" in flags:
            Note.objects.create(text=f"sign for {rows.count()}")

    def mend_link(self, code, row):
        return "All accounts", admin_url("books_stagedaccount_changelist")


@register
class Ticks(Kind):
    name = "ticks"
    model = StagedTick
    post_on_arrival = errors_hold_lane = requires_idempotency_key = True

    def lane(self, row):
        return row.terminal

    def post_many(self, rows):
        for row in rows:
            if row.value < 0:
                return {row.pk: [RowError("NEGATIVE", "A tick cannot be negative")]}
            Note.objects.create(text=f"tick {row.terminal} {row.value}")
        return {}

    def postings(self, row):
        return Note.objects.filter(text=f"tick {row.terminal} {row.value}")

    def posted_totals(self):
        return {}

    def verify(self):
        yield "ticks that are too large", StagedTick.objects.filter(value__gt=1000)
