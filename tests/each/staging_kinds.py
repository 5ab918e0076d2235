from staging.api import Kind, RowError, dedupe_key, register
from tests.each import service
from tests.each.models import StagedCall, StagedLaneCall, StagedLimitedCall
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
