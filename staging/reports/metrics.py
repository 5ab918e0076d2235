"""The gauges that staging adds to /metrics."""

from collections.abc import Iterator

from batchjobs.extension import Measure
from batchjobs.kit import db
from staging.kinds import kinds
from staging.models import PENDING, RowStatus


def measures() -> Iterator[Measure]:
    now = db.now()
    for kind in kinds.values():
        labels = {"kind": kind.name}
        for status in (*PENDING, RowStatus.ERROR.value):
            number = kind.rows.filter(status=status).count()
            yield Measure("staging_rows", "Rows that are not posted or discarded.", labels | {"status": status}, number)
        arrivals = kind.rows.order_by("pk").values_list("received_at", flat=True)
        age = now - min(arrivals.filter(status=status).first() or now for status in PENDING)
        yield Measure(
            "staging_oldest_waiting_seconds", "Age of the oldest row to be posted.", labels, age.total_seconds()
        )
