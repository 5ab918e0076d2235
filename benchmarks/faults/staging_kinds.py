import time

from benchmarks.faults.models import StagedTick, Tick
from staging.api import Kind, register


@register
class Ticks(Kind):
    name = "ticks"
    model = StagedTick
    errors_hold_lane = True

    def lane(self, row: StagedTick) -> str:
        return row.terminal

    def post(self, row: StagedTick) -> None:
        Tick.objects.create(terminal=row.terminal, number=row.number)
        time.sleep(0.005)  # so that faults find it at work
