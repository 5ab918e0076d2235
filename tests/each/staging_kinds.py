from staging.api import Kind, RowError, dedupe_key, register
from tests.each import service
from tests.each.models import StagedCall, StagedFetchedCall, StagedLaneCall, StagedLimitedCall
from tests.shop.models import Mark


@register(max_tries=3)
class Calls(Kind):
    name, model = "calls", StagedCall

    def post(self, row):
        Mark.objects.create(text=f"{row.line}{row.busy}")
        service.call(row.log, dedupe_key(row), row.busy, row.seconds)
        if row.line == "bad":
            raise RowError("BAD", "The bank refused it")


@register
class LaneCalls(Calls):
    name, model, post_on_arrival = "lane-calls", StagedLaneCall, True

    def lane(self, row):
        return row.line


@register(rate="10/s")
class LimitedCalls(Kind):
    name, model = "limited-calls", StagedLimitedCall

    def post_many(self, rows):
        for row in rows:
            Calls().post(row)


@register(fetches=4)
class FetchedCalls(Kind):
    name, model = "fetched-calls", StagedFetchedCall

    def lane(self, row):
        return row.line

    def fetch(self, row):
        service.call(row.log, f"{row.line}{row.pk}", row.busy)
        return f"{row.line}{row.pk}"

    def post(self, row, fetched):
        Mark.objects.create(text=fetched)
