from firm.models import Note, StagedBill
from staging.api import Kind, RowError, register


@register(scope_field="company", results=True)
class Bills(Kind):
    name, model = "bills", StagedBill

    def post(self, row):
        if row.amount < 0:
            raise RowError("NEGATIVE", "The bill is negative")
        return {"note": Note.objects.create(text=f"bill {row.company} {row.amount}").pk}
