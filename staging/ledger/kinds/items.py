from django.db.models import QuerySet

from staging.api import Kind
from staging.ledger.models import Item, StagedItem


class Items(Kind):
    name = "items"
    model = StagedItem
    synonyms = {"description": ("name", "item name", "item description")}

    def lane(self, row: StagedItem) -> str:
        return "items"

    def post_many(self, rows: QuerySet[StagedItem]) -> None:
        staged = list(rows.values_list("pk", "description"))
        Item.objects.bulk_create(
            Item(number=number, description=description, source_id=row_id)
            for number, (row_id, description) in zip(Item.issue_numbers(len(staged)), staged, strict=True)
        )
