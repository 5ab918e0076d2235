"""One erasure, from the chosen rows to the entry in the audit trail."""

from dataclasses import dataclass, field
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max, Min
from django.db.models.functions import Coalesce, Now

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import MESSAGE_LIMIT, counted, first_of
from batchjobs.models import RunFile
from staging import approvals, history, mending
from staging.erasing import copies, files
from staging.erasing import rows as personal
from staging.erasing.scrubber import Scrubber, identifies
from staging.kinds import RegisteredDocumentKind, RegisteredKind, Rows
from staging.mending.moves import DISCARD
from staging.models import ERASING, Approval, ErrorEntry, RowEvent, RowStatus

PERMISSION = "staging.erase_personal_data"
MOST_ROWS = 10_000
# A file is previewed before its rows are received, and an alert about them may follow a while after.
_MESSAGES_LAG = timedelta(days=1)


@dataclass
class Erasure:
    rows: int = 0
    discarded: int = 0
    # The number of other records in which a value was replaced.
    copies: int = 0
    originals: int = 0
    # The number of files of runs that were emptied.
    files: int = 0
    remarks: list[str] = field(default_factory=list)

    def in_words(self) -> list[str]:
        said = [f"Personal values in {counted(self.rows, 'row')}, and in {counted(self.copies, 'other record')}."]
        said += [f"Discarded first, and for good: {counted(self.discarded, 'unposted row')}."] * bool(self.discarded)
        said += [f"Dropped whole: {counted(self.originals, 'original file')}."] * bool(self.originals)
        said += [f"Emptied: {counted(self.files, 'file')} of runs."] * bool(self.files)
        return said + self.remarks


@db.bulk_operation
def erase(kind: RegisteredKind, rows: Rows, reason: str, *, by: Actor, dry_run: bool = False) -> Erasure:
    """Erase on request. This searches all the history, and every file that is kept."""
    by.require(PERMISSION)
    kind.require(by, "view")
    require_personal_fields(kind)
    if not reason.strip() or len(reason) > MESSAGE_LIMIT:
        raise ValidationError(f"Give a reason for erasing, in at most {MESSAGE_LIMIT:,} characters.")
    kind.lock_for_bulk_change()
    if len(ids := history.not_erased(kind, within_reach(rows, by))) > MOST_ROWS:
        raise ValidationError(f"One erasure may have {MOST_ROWS:,} rows. Choose fewer, or erase by age.")
    done = erase_rows(kind, ids, reason, by=by, everywhere=by.sees_all, dry_run=dry_run)
    if ids and not by.sees_all:
        done.remarks.append("Only these rows' own files and runs are searched, since you do not see all companies.")
    transaction.set_rollback(dry_run)
    return done


def require_personal_fields(kind: RegisteredKind) -> None:
    if not kind.personal:
        raise ValidationError(f"The kind {kind} has no personal fields. Name them with register(personal=[…]).")


def erase_rows(
    kind: RegisteredKind, ids: list[int], reason: str, *, by: Actor, everywhere: bool, dry_run: bool = False
) -> Erasure:
    """The caller holds the kind's lock. Without `everywhere`, only what is linked to the rows is searched."""
    rows, done = db.with_ids(kind.rows, ids), Erasure(rows=len(ids))
    if not ids:
        return done
    statuses = set(rows.order_by("pk").select_for_update(no_key=True).values_list("status", flat=True))
    if RowStatus.IN_PROCESSING in statuses:
        raise ValidationError(
            "Some of these rows are being posted. Nothing is erased. Try again once that job is over."
        )
    if statuses.intersection(DISCARD.sources):
        done.discarded = mending.discard(kind, rows, "It is being erased.", by=by.as_program()).done
    links, messages = _links_of(kind, ids), personal.messages_of(kind, ids)
    if not dry_run:
        kind.code.erase(rows)
    values = personal.erase(kind, ids)
    telling = set(filter(identifies, values))
    shared = personal.held_elsewhere(kind, ids, telling) if everywhere else set()
    # All values are searched for in what belongs to the rows. Elsewhere, only one that points to the person alone is.
    nearby, of_person = Scrubber(values), Scrubber(telling - shared)
    anywhere = of_person if everywhere else Scrubber(())
    if shared:
        done.remarks.append(f"Other rows still hold {len(shared):,} of the values, so the copies of those rows stay.")
    if isinstance(kind, RegisteredDocumentKind):
        done.remarks.append("That includes every line of these documents, whomever it is about.")
    reason = nearby.scrubbed(reason.strip())
    doomed = [*(links.imports if values else ())]
    doomed += files.imports_holding(anywhere, files.with_originals().exclude(pk__in=doomed)) if anywhere else ()
    links = links._replace(imports=sorted({*links.imports, *doomed}))
    done.originals = sum(files.drop_original(import_id, f"Erased: {reason}", by=by) for import_id in sorted(doomed))
    searched = RunFile.objects.all() if everywhere else RunFile.objects.filter(run_id__in=links.runs)
    done.files = files.erase_files_of_runs(searched, of_person)
    quoted = Scrubber((messages - personal.still_said(kind, messages)) | (telling - shared))
    done.copies = sum(
        copies.scrub(one.records.filter(one.linked), one.columns, quoted) for one in copies.messages(links)
    )
    done.copies += personal.erase_from_webhooks(links, nearby) + _scrub_copies(kind, links, nearby, anywhere)
    history.of_rows(kind, ids, ERASING, by=by, reason=reason)
    if everywhere or by.is_person:
        history.of_erasure(kind, kind.companies_of(rows), f"{reason} ({' '.join(done.in_words())})", by=by)
    if not dry_run and (staying := files.delete_from_inboxes(doomed, anywhere)):
        done.remarks.append(f"These could not be deleted, so do that by hand: {first_of(staying, 20)}.")
    return done


def _links_of(kind: RegisteredKind, ids: list[int]) -> copies.Links:
    own = list(db.with_ids(kind.rows, ids).values_list("source_import_id", "run_id").distinct())
    exports = db.with_ids(RowEvent.objects.filter(kind=kind.name), ids, "row_id").values_list("export_id", flat=True)
    failures = db.with_ids(ErrorEntry.objects.filter(kind=kind.name), ids, "row_id").values_list("run_id", flat=True)
    imports, runs = {*exports, *(pk for pk, _ in own)}, {*failures, *(pk for _, pk in own)}
    times = db.with_ids(kind.rows, ids).aggregate(first=Min("received_at"), last=Max(Coalesce("processed_at", Now())))
    span = times["first"] - _MESSAGES_LAG, times["last"] + _MESSAGES_LAG
    proposals = Approval.objects.filter(kind=kind.name, asked_at__range=span).values_list("pk", "row_ids")
    about_them = [pk for pk, row_ids in proposals if not set(row_ids).isdisjoint(ids)]
    return copies.Links(kind.name, ids, sorted(filter(None, imports)), sorted(filter(None, runs)), about_them, span)


def _scrub_copies(kind: RegisteredKind, links: copies.Links, nearby: Scrubber, anywhere: Scrubber) -> int:
    # A proposal that has lost its values must not be carried out with their replacement.
    holding = copies.holding(approvals.waiting(), ("shown", "correction"), anywhere) if anywhere else ()
    approvals.lapse(
        Approval.objects.filter(pk__in=(lapsed := [pk for pk, _ in holding])), "Its values have been erased."
    )
    links = links._replace(approvals=[*links.approvals, *lapsed])
    changed = copies.scrub(db.with_ids(kind.rows, links.rows).exclude(lane_key=""), ("lane_key",), nearby)
    for place in copies.places(links):
        changed += copies.scrub(place.records.filter(place.linked), place.columns, nearby) if place.linked else 0
        changed += copies.scrub(place.records, place.columns, anywhere)
    return changed
