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

# Returns the old value from each correction of these rows' posting dates, the earliest correction first.
_REDATINGS = """
SELECT row_id, changes -> 'posting_date' ->> 0 FROM (:rows) r(row_id), LATERAL (
    SELECT id, changes FROM (:events) e(id, of_row, changes) WHERE of_row = r.row_id
    OFFSET 0 /* do not flatten */) event
WHERE changes ? 'posting_date' ORDER BY event.id
"""


def first_day_of_year() -> str:
    """The month and day on which the financial year begins, such as 04-01."""
    return str(setting("FINANCIAL_YEAR_STARTS"))


def financial_year_of(day: date) -> int:
    """Return the calendar year in which the day's financial year begins."""
    return day.year - (f"{day:%m-%d}" < first_day_of_year())


def identity_in_file(header: Mapping[str, Any]) -> Identity:
    """Return what groups a file's lines into vouchers, comparing numbers as the ledger does.

    Otherwise the lines of 051 and of 51 would become two vouchers, of which only the first could post.
    """
    number, journal, day = header["voucher"] or "", header["journal"], header["posting_date"]
    return Identity(number.lstrip("0").upper(), [journal and journal.upper(), day and financial_year_of(day)])


def first_dates(rows: QuerySet[StagedVoucher]) -> dict[int, str]:
    """Return the original date, in ISO form, of each of the rows whose posting date has been corrected."""
    events = RowEvent.objects.filter(kind="journals").values_list("pk", "row_id", "changes")
    found: dict[int, str] = {}
    for row_id, old in db.fetch_by_index(_REDATINGS, rows=rows.order_by().values("pk"), events=events):
        # If the old value is no date, the cell was unreadable. The date that the correction gave then counts as the
        # first.
        with suppress(TypeError, ValueError):
            found.setdefault(row_id, date.fromisoformat(old).isoformat())
    return found
