"""One erasure, from the chosen rows to the entry in the audit trail."""

from dataclasses import dataclass, field
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max, Min
from django.db.models.functions import Coalesce, Now
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import MESSAGE_LIMIT, first_of, lazy_number, number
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
    # These are lazy, because the user reads them in one language and the audit trail keeps them in another.
    remarks: list[Words] = field(default_factory=list)

    def in_words(self) -> list[str]:
        # Translators: This and the next few texts list what an erasure of personal data removes.
        rows = ngettext("Personal values in {count} row.", "Personal values in {count} rows.", self.rows)
        others = ngettext("Copies in {count} other record.", "Copies in {count} other records.", self.copies)
        discarded = ngettext(
            "Discarded first, and for good: {count} unposted row.",
            "Discarded first, and for good: {count} unposted rows.",
            self.discarded,
        )
        dropped = ngettext(
            "Dropped whole: {count} original file.", "Dropped whole: {count} original files.", self.originals
        )
        emptied = ngettext("Emptied: {count} file of runs.", "Emptied: {count} files of runs.", self.files)
        said = [f"{rows.format(count=number(self.rows))} {others.format(count=number(self.copies))}"]
        for words, count in ((discarded, self.discarded), (dropped, self.originals), (emptied, self.files)):
            if count:
                said.append(words.format(count=number(count)))
        return [*said, *map(str, self.remarks)]


@db.bulk_operation
def erase(kind: RegisteredKind, rows: Rows, reason: str, *, by: Actor, dry_run: bool = False) -> Erasure:
    """Erase on request. This searches all the history, and every file that is kept."""
    by.require(PERMISSION)
    kind.require(by, "view")
    require_personal_fields(kind)
    if not reason.strip() or len(reason) > MESSAGE_LIMIT:
        raise ValidationError(
            _("Give a reason for erasing, in at most {limit} characters.").format(limit=number(MESSAGE_LIMIT))
        )
    kind.lock_for_bulk_change()
    if len(ids := history.not_erased(kind, within_reach(rows, by))) > MOST_ROWS:
        raise ValidationError(
            _("One erasure may have {limit} rows. Choose fewer, or erase by age.").format(limit=number(MOST_ROWS))
        )
    done = erase_rows(kind, ids, reason, by=by, everywhere=by.sees_all, dry_run=dry_run)
    if ids and not by.sees_all:
        done.remarks.append(
            gettext_lazy("Only these rows' own files and runs are searched, since you do not see all companies.")
        )
    transaction.set_rollback(dry_run)
    return done


def require_personal_fields(kind: RegisteredKind) -> None:
    if not kind.personal:
        raise ValidationError(
            _("The kind {kind} has no personal fields. Name them with register(personal=[…]).").format(kind=kind)
        )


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
            _("Some of these rows are being posted. Nothing is erased. Try again once that job is over.")
        )
    if statuses.intersection(DISCARD.sources):
        with project_language():
            why = _("It is being erased.")
        done.discarded = mending.discard(kind, rows, why, by=by.as_program()).done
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
        remark = gettext_lazy("Other rows still hold {count} of the values, so the copies of those rows stay.")
        done.remarks.append(format_lazy(remark, count=lazy_number(len(shared))))
    if isinstance(kind, RegisteredDocumentKind):
        done.remarks.append(gettext_lazy("That includes every line of these documents, whomever it is about."))
    reason = nearby.scrubbed(reason.strip())
    doomed = [*(links.imports if values else ())]
    doomed += files.imports_holding(anywhere, files.with_originals().exclude(pk__in=doomed)) if anywhere else ()
    links = links._replace(imports=sorted({*links.imports, *doomed}))
    with project_language():
        why = _("Erased: {reason}").format(reason=reason)
    done.originals = sum(files.drop_original(import_id, why, by=by) for import_id in sorted(doomed))
    searched = RunFile.objects.all() if everywhere else RunFile.objects.filter(run_id__in=links.runs)
    done.files = files.erase_files_of_runs(searched, of_person)
    quoted = Scrubber((messages - personal.still_said(kind, messages)) | (telling - shared))
    done.copies = sum(
        copies.scrub(one.records.filter(one.linked), one.columns, quoted) for one in copies.messages(links)
    )
    done.copies += personal.erase_from_webhooks(links, nearby) + _scrub_copies(kind, links, nearby, anywhere)
    history.of_rows(kind, ids, ERASING, by=by, reason=reason)
    if everywhere or by.is_person:
        with project_language():
            history.of_erasure(kind, kind.companies_of(rows), f"{reason} ({' '.join(done.in_words())})", by=by)
    if not dry_run and (staying := files.delete_from_inboxes(doomed, anywhere)):
        remark = gettext_lazy("These could not be deleted, so do that by hand: {files}.")
        done.remarks.append(format_lazy(remark, files=first_of(staying, 20)))
    return done


def _links_of(kind: RegisteredKind, ids: list[int]) -> copies.Links:
    own = list(db.with_ids(kind.rows, ids).values_list("source_import_id", "run_id").distinct())
    exports = db.with_ids(RowEvent.objects.filter(kind=kind.name), ids, "row_id").values_list("export_id", flat=True)
    failures = db.with_ids(ErrorEntry.objects.filter(kind=kind.name), ids, "row_id").values_list("run_id", flat=True)
    imports, runs = {*exports, *(pk for pk, _run_id in own)}, {*failures, *(pk for _import_id, pk in own)}
    times = db.with_ids(kind.rows, ids).aggregate(first=Min("received_at"), last=Max(Coalesce("processed_at", Now())))
    span = times["first"] - _MESSAGES_LAG, times["last"] + _MESSAGES_LAG
    proposals = Approval.objects.filter(kind=kind.name, asked_at__range=span).values_list("pk", "row_ids")
    about_them = [pk for pk, row_ids in proposals if not set(row_ids).isdisjoint(ids)]
    return copies.Links(kind.name, ids, sorted(filter(None, imports)), sorted(filter(None, runs)), about_them, span)


def _scrub_copies(kind: RegisteredKind, links: copies.Links, nearby: Scrubber, anywhere: Scrubber) -> int:
    # A proposal that has lost its values must not be carried out with their replacement.
    holding = copies.holding(approvals.waiting(), ("shown", "correction"), anywhere) if anywhere else ()
    lapsed = [pk for pk, _changes in holding]
    with project_language():
        approvals.lapse(Approval.objects.filter(pk__in=lapsed), _("Its values have been erased."))
    links = links._replace(approvals=[*links.approvals, *lapsed])
    changed = copies.scrub(db.with_ids(kind.rows, links.rows).exclude(lane_key=""), ("lane_key",), nearby)
    for place in copies.places(links):
        changed += copies.scrub(place.records.filter(place.linked), place.columns, nearby) if place.linked else 0
        changed += copies.scrub(place.records, place.columns, anywhere)
    return changed
