"""Counting a finished run for the jobs that follow its job, and requesting their runs."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils.text import get_text_list
from django.utils.translation import gettext as _

from batchjobs.kit.actors import PROGRAM
from batchjobs.kit.language import project_language
from batchjobs.models import BatchJob, Lineage, Origin, People, Run, Trigger, TriggerMark, title_among
from batchjobs.scheduling import requests, timetable
from batchjobs.scheduling.due_dates import Timetables
from batchjobs.scheduling.joins import Firing, Join
from batchjobs.tasks import graph, named

# An older mark is dropped when its job has a new run. That bounds the marks, and leaves a year to mend a date in.
MARKS_LAST = timedelta(days=400)


def count_run(run: Run) -> None:
    """Mark the run on each trigger that waits for its job, and fire those that it completes.

    Call it in the transaction that finishes the run, so that the run counts exactly once.
    """
    conditions_met, timetables = graph.CONDITIONS_MET[run.status], Timetables()
    lineage = People(run).lineage_for_its_followers()
    for rows in _lock_triggers_after(run.job):
        join, ours = Join(rows, timetables), next(row for row in rows if row.after_id == run.job_id)
        # Where timetables leave the date in doubt, only a date that someone has named is matched.
        is_dated = run.is_dated and not (run.occurrence and join.ambiguity)
        mark = _mark(ours, run, replace(lineage, is_dated=is_dated), is_met=ours.condition in conditions_met)
        while mark and mark.is_met and (firing := join.next_firing(mark)):
            join.use_up(firing)
            _request(rows, firing, mark)
    if counted := sorted({*conditions_met, *(run.counted_as or ())}):
        Run.objects.filter(pk=run.pk).update(counted_as=counted)


def take_back(run: Run) -> None:
    """A run that is opened again has no result until it finishes."""
    for rows in _lock_triggers_after(run.job):
        TriggerMark.objects.filter(trigger__in=rows, run_id=run.pk).update(is_met=False)


def runs_after(run: Run) -> list[Run]:
    """Return the runs that this run's triggers started, and those that followed them in turn."""
    found: dict[int, Run] = {}
    to_search = [run]
    while to_search:
        source = to_search.pop()
        followers = Trigger.objects.filter(after=source.job_id).values("job")
        for follower in Run.objects.filter(job__in=followers, follows__contains=[source.pk]).select_related("job"):
            if follower.pk not in found:
                found[follower.pk] = follower
                to_search.append(follower)
    return sorted(found.values(), key=lambda follower: follower.pk)


def fire_again_after(run: Run) -> None:
    """Forget that the run has fired its triggers, so that all that followed it runs again, in order, once it Ends."""
    Run.objects.filter(pk=run.pk).update(counted_as=None)
    for source in (run, *runs_after(run)):
        for rows in _lock_triggers_after(source.job):
            marks = TriggerMark.objects.filter(trigger__in=rows)
            forgotten = {name for mark in marks.filter(run_id=source.pk) for name in mark.firings}
            for mark in marks.filter(firings__has_any_keys=sorted(forgotten)) if forgotten else ():
                mark.firings = [name for name in mark.firings if name not in forgotten]
                mark.save(update_fields=["firings"])
            marks.filter(run_id=source.pk).update(is_met=False)


def _lock_triggers_after(job: BatchJob) -> list[list[Trigger]]:
    """Return the rows of each trigger that waits for the job.

    They are locked in the order of their ids, so two jobs that finish together take turns at the rows that they share.
    """
    followers = Trigger.objects.filter(after=job, job__is_stopped=False).exclude(job__origin=Origin.RETIRED)
    rows = Trigger.objects.filter(job__in=followers.values("job"), event="").select_related("job")
    by_trigger = defaultdict(list)
    for row in rows.select_for_update(no_key=True, of=("self",)).order_by("pk"):
        by_trigger[row.job_id, row.number].append(row)
    return [rows for rows in by_trigger.values() if any(row.after_id == job.pk for row in rows)]


def _mark(row: Trigger, run: Run, lineage: Lineage, *, is_met: bool) -> TriggerMark | None:
    assert run.ended_at
    day, has_counted = run.date if lineage.is_dated else None, row.condition in (run.counted_as or ())
    params = {name: value for name, value in run.params.items() if name in named.names_of_params(row.job.name)}
    values = named.comparable(row.job.name, params)
    mark = row.marks.filter(date=day, values=values).first()
    is_same_run = mark is not None and mark.run_id == run.pk
    if day is None and not is_same_run and (has_counted or not is_met):
        # A run that is not dated takes back no other run's result, and counts once however often it is resumed.
        return None
    mark = mark or TriggerMark(trigger=row, date=day, values=values)
    # Doing a date again does not fire again. But one night's tasks may start a job many times, each time for new work.
    if not (is_same_run or has_counted) and (day is None or run.has_inherited_date):
        mark.firings = []
    mark.run_id, mark.is_met, mark.params, mark.at = run.pk, is_met, params, run.ended_at
    mark.was_idle, mark.lineage = run.was_idle, lineage.to_store()
    mark.save()
    spent = Q(date=None) & ~Q(firings=[])
    row.marks.filter(spent | Q(at__lt=run.ended_at - MARKS_LAST)).exclude(pk=mark.pk).delete()
    return mark


@project_language()
def _request(rows: list[Trigger], firing: Firing, last: TriggerMark) -> None:
    follower, by_row = rows[0].job, {mark.trigger_id: mark for mark in firing.marks}
    sources = [(by_row[row.pk].run_id, row.after) for row in rows if row.after]
    runs = [
        # Translators: This is an item of the list in "After {runs}". The job is a name in quotes, or "job 5".
        _("run {run} of {job}").format(run=run_id, job=title_among(job, follower.companies))
        for run_id, job in sources
    ]
    request_id = requests.add(
        follower.pk,
        # Translators: This says why a run was requested. The list has items such as "run 7 of “Backup”".
        _("After {runs}").format(runs=get_text_list([*runs], _("and"))),
        params=firing.params,
        by=PROGRAM,
        by_trigger=True,
        lineage=_lineage_of(firing, last).to_store(),
        follows=[mark.run_id for mark in firing.marks if not mark.was_idle],
    )
    assert request_id
    timetable.notice_on_commit(follower.pk, request_id)
    if firing.params and not follower.companies and any(job.companies for _run_id, job in sources):
        follower.hide_from_single_companies(_("A company's job gave it parameters."))


def _lineage_of(firing: Firing, last: TriggerMark) -> Lineage:
    lineages = [Lineage.from_stored(mark.lineage) for mark in firing.marks]
    people = sorted({user_id for lineage in lineages for user_id in lineage.people})
    joined = replace(Lineage.from_stored(last.lineage), people=people)
    if firing.day is None:
        return joined
    of_date = [lineage for lineage, mark in zip(lineages, firing.marks, strict=True) if mark.date == firing.day]
    occurrences = [lineage.occurrence for lineage in of_date if lineage.occurrence]
    return replace(
        joined,
        date=firing.day.isoformat(),
        is_dated=True,
        occurrence=max(occurrences, key=datetime.fromisoformat, default=""),
        is_backfill=bool(of_date) and all(lineage.is_backfill for lineage in of_date),
    )
