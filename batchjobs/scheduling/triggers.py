"""Counting a finished run for the jobs that follow its job."""

from collections.abc import Collection
from dataclasses import replace
from itertools import groupby

from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchJob, Origin, People, Run, Trigger, title_among
from batchjobs.scheduling import requests, timetable


def count_run(job: BatchJob, run_id: int, conditions_met: Collection[str]) -> None:
    """Mark the triggers that this run meets, and request a run of each job whose trigger is now wholly met.

    Call it in the transaction that finishes the run, so that the run counts exactly once. The triggers' rows are locked
    in the order of their ids, so two jobs that finish together take turns at the rows that they share.
    """
    followers = (
        Trigger.objects.filter(after=job, condition__in=conditions_met)
        .exclude(job__origin=Origin.RETIRED)
        .values("job")
    )
    locked = Trigger.objects.filter(job__in=followers, event="").select_for_update(no_key=True).order_by("pk")
    for _, group in groupby(sorted(locked, key=_trigger_key), _trigger_key):
        rows = list(group)
        ours = next((row for row in rows if row.after_id == job.pk and row.condition in conditions_met), None)
        # A run that was resumed finishes a second time, and must not count twice.
        if ours is None or ours.counted_run_id == run_id:
            continue
        ours.is_met, ours.counted_run_id = True, run_id
        ours.save(update_fields=["is_met", "counted_run_id"])
        if all(row.is_met for row in rows):
            _fire(rows, run_id)


def _trigger_key(row: Trigger) -> tuple[int, int]:
    return row.job_id, row.number


def _fire(rows: list[Trigger], last_run_id: int) -> None:
    companies = rows[0].job.companies
    runs = " and ".join(f"run {row.counted_run_id} of {title_among(row.after, companies)}" for row in rows if row.after)
    Trigger.objects.filter(pk__in=[row.pk for row in rows]).update(is_met=False)
    counted = Run.objects.select_related("job").filter(pk__in=[row.counted_run_id or 0 for row in rows])
    lineages = {run.pk: People(run).lineage_for_its_followers() for run in counted}
    people = sorted({user_id for lineage in lineages.values() for user_id in lineage.people})
    lineage = replace(lineages[last_run_id], people=people).to_store()
    if request_id := requests.add(rows[0].job_id, f"After {runs}", by=PROGRAM, by_trigger=True, lineage=lineage):
        timetable.notice_on_commit(rows[0].job_id, request_id)
