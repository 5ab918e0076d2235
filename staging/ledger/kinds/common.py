from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

from django.db.models import QuerySet
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _
from django.utils.translation import gettext_noop, pgettext_lazy

from batchjobs.kit import db, watched
from batchjobs.kit.language import Words
from batchjobs.kit.text import lazy_date
from staging.api import RowError, admin_url
from staging.ledger import master_data
from staging.ledger.models import Account, ClosedPeriod, Vendor
from staging.ledger.models.periods import period_covering

_TWIN_CAUSES = {
    Vendor: _("It differs from another vendor only in case or spacing"),
    Account: _("It differs from another account only in case or spacing"),
}
# An approval stores its headings and compares them later, so they are translated only when they are shown.
_HEADINGS = {
    Vendor: (gettext_noop("New vendors"), gettext_noop("Renamed vendors"), gettext_noop("Unblocked vendors")),
    Account: (gettext_noop("New accounts"), gettext_noop("Renamed accounts"), gettext_noop("Unblocked accounts")),
}

# Pages look up the names of the kinds' flags as they run, so these are here to be found for the catalogues.
_FLAG_NAMES = pgettext_lazy("import option", "Create vendors"), pgettext_lazy("import option", "Create accounts")


def closed_on(day: date, periods: list[ClosedPeriod]) -> Iterator[RowError]:
    if period := period_covering(periods, day):
        message = _(
            "The posting date {day} lies in the closed period {period}. "
            "Re-post with another date, or reopen the period."
        )
        cause = format_lazy(_("The period {period} is closed"), period=period)
        yield RowError("PERIOD_CLOSED", format_lazy(message, day=lazy_date(day), period=period), cause=cause)


def names(*lists: str) -> list[str]:
    return ", ".join(lists).split(", ")


def upsert(model: Any, key: str, rows: Iterable[dict[str, Any]]) -> None:
    """Create or update a record for each key. The last row for a key wins, and an empty field changes nothing."""
    latest: dict[str, dict[str, Any]] = {}
    for row in rows:
        latest.setdefault(row[key], {}).update({name: value for name, value in row.items() if value not in (None, "")})
    by_fields = defaultdict(list)
    for _code, given in sorted(latest.items()):
        by_fields[tuple(sorted(given))].append(model(**given))
    with watched.changes_among(model.objects.filter(db.among(key, latest))):
        for fields, objects in by_fields.items():
            model.objects.bulk_create(objects, update_conflicts=True, unique_fields=[key], update_fields=fields)


def upsert_unless_twins(model: Any, key: str, rows: dict[int, dict[str, Any]], code: str) -> dict[int, list[RowError]]:
    """Upsert `rows`, which holds each staged row's values by its id, and return the errors by id.

    A row is rejected with `code` if its key is a twin: it differs from another key only in case or spacing.
    """
    twins = master_data.twins(model, key, [row[key] for row in rows.values()])
    upsert(model, key, (row for row in rows.values() if row[key] not in twins))
    message, cause = _("{code} differs from {other} only in case or spacing"), _TWIN_CAUSES[model]
    return {
        pk: [RowError(code, format_lazy(message, code=row[key], other=twins[row[key]]), cause=cause)]
        for pk, row in rows.items()
        if row[key] in twins
    }


def changes_to(model: Any, key: str, rows: QuerySet[Any]) -> dict[str, list[str]]:
    """List the records that the staged rows would create, rename or unblock, for their approver to see."""
    staged = list(rows.order_by(key).values_list(key, "name", "blocked"))
    stored = model.objects.filter(db.among(key, [row[0] for row in staged]))
    known = {getattr(one, key): one for one in stored}
    new, renamed, unblocked = [], [], []
    for code, name, blocked in staged:
        if not (one := known.get(code)):
            new.append(f"{code} {name}")
            continue
        if name and name != one.name:
            renamed.append(f"{code}: {one.name} → {name}")
        if one.blocked and blocked is False:
            unblocked.append(code)
    return dict(zip(_HEADINGS[model], (new, renamed, unblocked), strict=True))


def link_to_periods() -> tuple[Words, str]:
    return _("Closed periods"), admin_url("staging_ledger_closedperiod_changelist")
