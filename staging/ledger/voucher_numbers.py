"""What makes two vouchers the same. A number is unique within its journal and its financial year."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from django.db.models import QuerySet

from batchjobs.kit import db
from staging.conf import setting
from staging.kinds.documents import Identity
from staging.ledger.models import StagedVoucher
from staging.models import RowEvent

_REDATINGS = """
SELECT row_id, changes -> 'posting_date' ->> 0 FROM (:rows) r(row_id), LATERAL (
    SELECT id, changes FROM (:events) e(id, of_row, changes) WHERE of_row = r.row_id OFFSET 0) event
WHERE changes ? 'posting_date' ORDER BY event.id
"""


def first_day_of_year() -> str:
    """The month and day on which the financial year begins, such as 04-01."""
    return str(setting("FINANCIAL_YEAR_STARTS"))


def financial_year_of(day: date) -> int:
    """The calendar year in which it begins."""
    return day.year - (f"{day:%m-%d}" < first_day_of_year())


def identity_in_file(header: Mapping[str, Any]) -> Identity:
    """As the ledger compares numbers. Otherwise 051 and 51 would be two halves, of which only the first could post."""
    number, journal, day = header["voucher"] or "", header["journal"], header["posting_date"]
    return Identity(number.lstrip("0").upper(), [journal and journal.upper(), day and financial_year_of(day)])


def first_dates(rows: QuerySet[StagedVoucher]) -> dict[int, str]:
    """For each of the rows whose posting date has been changed, the date that it came with, in ISO form."""
    events = RowEvent.objects.filter(kind="journals").values_list("pk", "row_id", "changes")
    found: dict[int, str] = {}
    for row_id, old in db.fetch_by_index(_REDATINGS, rows=rows.order_by().values("pk"), events=events):
        with suppress(TypeError, ValueError):  # The cell could not be read, so the correction gave the first date.
            found.setdefault(row_id, date.fromisoformat(old).isoformat())
    return found
