"""The audit trail as a user may see it, and as the lines of a sheet."""

import heapq
from collections.abc import Iterator
from datetime import date, datetime, time
from operator import attrgetter
from typing import Any, NamedTuple

from django.contrib.postgres.aggregates import ArrayAgg
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from batchjobs.kit import audit, db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.audit import AuditEntry
from batchjobs.kit.language import untranslated
from batchjobs.kit.text import sentence
from staging import history
from staging.kinds import RegisteredKind, every_kind, kinds, money, values
from staging.models import RowStatus

Period = tuple[datetime, datetime]
_BATCH = 2000


class Deed(NamedTuple):
    """One line of the exported trail."""

    when: datetime
    action: str
    user: str
    user_id: str
    kind: str
    import_id: int | None
    row_id: int | None
    amount: str
    detail: str
    topic: str
    subject: str


def open_to(by: Actor) -> QuerySet[AuditEntry]:
    """Return the entries about the kinds, jobs and companies that the user may see."""
    seen = Q(kind__in=["", *(kind.name for kind in every_kind.values() if kind.allows(by, "view"))])
    entries = audit.trail().filter(seen)
    return scopes.within_reach(entries if by.may("batchjobs.view_run") else entries.exclude(topic=audit.JOB), by)


def detail_of(entry: AuditEntry) -> str:
    kind = every_kind.get(entry.kind) if entry.topic == audit.ROW else None
    changes = values.changes_in_words(kind, entry) if kind else entry.listed_changes
    is_of_run = entry.topic == audit.JOB and entry.run_id
    run = _("Run {run} of {job}.").format(run=entry.run_id, job=entry.subject) if is_of_run else ""
    changed = (_("{field}: “{old}” → “{new}”.").format(field=name, old=old, new=new) for name, old, new in changes)
    return " ".join(filter(None, [run, *changed, entry.detail]))


def amount_of(entry: AuditEntry) -> str:
    return money.stored_in_words(entry.amounts or {})


def trail(start: date, end: date, by: Actor) -> Iterator[Any]:
    """Yield the header and the lines of these days, in order of time.

    A posted row never changes again, so its line is read from the row itself. That spares posting a second write.
    """
    period = (
        timezone.make_aware(datetime.combine(start, time.min)),
        timezone.make_aware(datetime.combine(end, time.max)),
    )
    yield Deed._fields
    postings = [_postings(kind, period, by) for kind in kinds.values() if kind.allows(by, "view")]
    yield from heapq.merge(_entries(period, by), *postings, key=attrgetter("when"))


def _entries(period: Period, by: Actor) -> Iterator[Deed]:
    for ids in _ids_in_order(open_to(by).filter(at__range=period), "at"):
        # Programs read exports, so their words and amounts are the same whoever asks for them.
        with untranslated():
            deeds = [_deed_of(one) for one in db.with_ids(AuditEntry.objects.all(), ids).order_by("at", "pk")]
        yield from deeds


def _deed_of(one: AuditEntry) -> Deed:
    about = one.kind, one.import_id, one.row_id, amount_of(one)
    title = sentence(one.subject) if one.topic in (history.IMPORT, history.APPROVAL) else ""
    detail = f"{title} {detail_of(one)}".strip()
    return Deed(one.at, str(one.deed), one.actor, one.actor_id, *about, detail, one.topic, one.subject)


def _postings(kind: RegisteredKind, period: Period, by: Actor) -> Iterator[Deed]:
    posted = scopes.within_reach(kind.rows, by).filter(status=RowStatus.PROCESSED, processed_at__range=period)
    for ids in _ids_in_order(posted, "processed_at"):
        rows = db.with_ids(kind.rows, ids)
        facts = history.facts_of(kind, rows)
        batch = list(rows.order_by("processed_at", "pk").values_list("pk", "run_id", "processed_at"))
        begun = AuditEntry.objects.filter(topic=history.POSTING, run_id__in={run_id for _pk, run_id, _at in batch})
        posters = {run_id: who for run_id, *who in begun.values_list("run_id", "actor", "actor_id")}
        with untranslated():
            amounts = {pk: money.in_words(row.amounts) for pk, row in facts.items()}
        for pk, run_id, at in batch:
            (name, user_id), row = posters.get(run_id, ("", "")), facts[pk]
            about = kind.name, row.import_id, pk, amounts[pk]
            yield Deed(
                at, "posted", name, user_id, *about, f"Run {run_id}." if run_id else "On arrival.", audit.ROW, row.name
            )


def _ids_in_order(objects: QuerySet[Any], moment: str) -> Iterator[list[int]]:
    """Yield the ids in batches by time, so that no cursor or transaction stays open while a slow client reads."""
    ids = objects.aggregate(ids=ArrayAgg("pk", order_by=(moment, "pk"), default=[]))["ids"]
    for first in range(0, len(ids), _BATCH):
        yield sorted(ids[first : first + _BATCH])
