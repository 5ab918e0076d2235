"""Who uploaded, changed, approved, posted and reversed what in a period, as the lines of a sheet."""

from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from batchjobs.kit import db, scopes
from batchjobs.models import JobEvent
from staging.kinds import RegisteredKind, kinds, money, values
from staging.models import Approval, Import, Poster, RowEvent, RowStatus

Period = tuple[datetime, datetime]


class Deed(NamedTuple):
    """One line of the audit trail."""

    when: datetime
    action: str
    user: str
    user_id: str
    kind: str = ""
    import_id: int | None = None
    row_id: int | None = None
    amount: str = ""
    detail: str = ""


def trail(start: date, end: date, by: Any) -> Iterator[Any]:
    """Yield the header and the lines of the audit trail, for the kinds and companies that the user may see.

    The lines are grouped by the sort of action, and each group is in order of id.
    """
    period = (
        timezone.make_aware(datetime.combine(start, time.min)),
        timezone.make_aware(datetime.combine(end, time.max)),
    )
    seen = [kind for kind in kinds.values() if kind.allows(by, "view")]
    names = [kind.name for kind in seen]
    yield Deed._fields
    yield from _uploads(scopes.within_reach(Import.objects.filter(kind__in=names), by), period)
    yield from _approvals(scopes.within_reach(Approval.objects.filter(kind__in=names), by), period)
    for kind in seen:
        yield from _changes(kind, period, by)
        yield from _postings(kind, period, by)
    if by.has_perm("batchjobs.view_run"):
        yield from _sign_offs(period, by)


def _uploads(imports: QuerySet[Import], period: Period) -> Iterator[Deed]:
    for batch in db.in_batches(imports.filter(created_at__range=period), 50):
        for source in batch:
            total = money.stored_in_words(source.found.totals) if source.found else ""
            detail = f"{source.file_name}, SHA-256 {source.sha256}. {source.note}".strip()
            who = source.created_by, source.created_by_id
            yield Deed(source.created_at, "uploaded", *who, source.kind, source.pk, None, total, detail)


def _approvals(approvals: QuerySet[Approval], period: Period) -> Iterator[Deed]:
    start, end = period
    in_period = approvals.filter(asked_at__range=period) | approvals.filter(decided_at__range=period)
    for batch in db.in_batches(in_period, 50):
        for one in batch:
            row_id = one.row_ids[0] if len(one.row_ids) == 1 else None
            total = money.stored_in_words(one.found.totals)
            what = one.kind, one.source_import_id, row_id, total
            title = f"Approval {one.pk}: {one.title}."
            if start <= one.asked_at <= end:
                yield Deed(
                    one.asked_at, "proposed", one.asked_by, one.asked_by_id, *what, f"{title} {one.reason}".strip()
                )
            if one.decided_at and start <= one.decided_at <= end:
                yield Deed(
                    one.decided_at,
                    one.status,
                    one.decided_by,
                    one.decided_by_id,
                    *what,
                    f"{title} {one.comment}".strip(),
                )


def _changes(kind: RegisteredKind, period: Period, by: Any) -> Iterator[Deed]:
    for batch in db.in_batches(scopes.within_reach(RowEvent.objects.filter(kind=kind.name, at__range=period), by)):
        facts = _imports_and_amounts(kind, sorted({event.row_id for event in batch}))
        for event in batch:
            changes = [f"{name}: “{old}” → “{new}”." for name, old, new in values.changes_in_words(kind, event)]
            import_id, amount = facts.get(event.row_id, (None, ""))
            detail = " ".join([*changes, event.reason]).strip()
            yield Deed(
                event.at, event.action, event.actor, event.actor_id, kind.name, import_id, event.row_id, amount, detail
            )


def _postings(kind: RegisteredKind, period: Period, by: Any) -> Iterator[Deed]:
    posted = scopes.within_reach(kind.rows, by).filter(status=RowStatus.PROCESSED, processed_at__range=period)
    for batch in db.in_batches(posted.only("run_id", "processed_at")):
        facts = _imports_and_amounts(kind, [row.pk for row in batch])
        posters = Poster.objects.in_bulk({row.run_id for row in batch if row.run_id})
        for row in batch:
            poster, (import_id, amount) = posters.get(row.run_id, Poster()), facts[row.pk]
            detail = f"Run {row.run_id}." if row.run_id else "On arrival."
            yield Deed(
                row.processed_at, "posted", poster.actor, poster.actor_id, kind.name, import_id, row.pk, amount, detail
            )


def _sign_offs(period: Period, by: Any) -> Iterator[Deed]:
    events = JobEvent.objects.filter(action__in=["approve", "reject"], at__range=period).select_related("job")
    for batch in db.in_batches(scopes.within_reach(events, by)):
        for event in batch:
            action = "signed off" if event.action == "approve" else "refused to sign off"
            yield Deed(
                event.at,
                action,
                event.actor,
                event.actor_id,
                detail=f"Run {event.run_id} of {event.job}. {event.detail}",
            )


def _imports_and_amounts(kind: RegisteredKind, ids: list[int]) -> dict[int, tuple[int | None, str]]:
    """Return each row's import, and its amount as it is now."""
    with kind.adding_up():
        found = list(db.with_ids(kind.rows, ids).values_list("pk", "source_import_id", *kind.money_columns))
    return {
        pk: (import_id, "" if amount is None else money.in_words({currency or "": amount}))
        for pk, import_id, currency, amount in found
    }
