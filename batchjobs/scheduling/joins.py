"""Which runs of the jobs in one `After` belong together.

The trigger keeps a mark for each job's latest run of each date and set of parameters. It fires for a date when every
one of its jobs has a mark that may stand for that date, and their parameters agree.
"""

import json
from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

from django.db.models import Max, Q, QuerySet

from batchjobs.kit.business_days import DAY
from batchjobs.models import Trigger, TriggerMark
from batchjobs.scheduling.due_dates import Timetables

MOST_DATES_STOOD_FOR = 400


class Firing(NamedTuple):
    # This is None if none of the runs is dated.
    day: date | None
    # One mark for each of the trigger's jobs.
    marks: list[TriggerMark]

    @property
    def params(self) -> dict[str, Any]:
        return {name: value for mark in self.marks for name, value in mark.params.items()}

    @property
    def name(self) -> str:
        """A date fires once for each set of parameters, and so has one name for each."""
        values = {name: value for mark in self.marks for name, value in mark.values.items()}
        return json.dumps([str(self.day or max(mark.run_id for mark in self.marks)), values], sort_keys=True)


class OpenDate(NamedTuple):
    day: date | None
    # The ids of the jobs that have had their run for the date, and of those that it still waits for.
    had: list[int]
    awaited: list[int]


class Join:
    def __init__(self, rows: list[Trigger], timetables: Timetables) -> None:
        self.rows, self._timetables = rows, timetables

    @property
    def marks(self) -> QuerySet[TriggerMark]:
        return TriggerMark.objects.filter(trigger__in=self.rows)

    @property
    def ambiguity(self) -> str:
        return self._timetables.ambiguity_among(_job_of(row) for row in self.rows)

    def next_firing(self, new: TriggerMark) -> Firing | None:
        """Return a firing that the new mark makes possible and that has not happened yet, if there is one."""
        for day in self._days_to_try(new):
            choices = self._choices(day)
            if new not in choices[new.trigger_id]:
                continue
            for marks in _agreeing(list((choices | {new.trigger_id: [new]}).values()), []):
                firing = Firing(day, [new if mark == new else mark for mark in marks])
                if not any(firing.name in mark.firings for mark in marks):
                    return firing
        return None

    def use_up(self, firing: Firing) -> None:
        for mark in firing.marks:
            mark.firings = [*mark.firings, firing.name]
            mark.save(update_fields=["firings"])
        # A run that is not dated counts for the next firing and for no later one, even if that had no need of it.
        for spare in self.marks.filter(date=None, firings=[]):
            if all(_agree(spare, mark) for mark in firing.marks):
                spare.delete()

    def open_dates(self, most: int) -> list[OpenDate]:
        """Return the latest dates for which the trigger has had some of its runs, and what each still waits for."""
        unfired = self.marks.filter(firings=[]).exclude(date=None).order_by("-date").values_list("date", flat=True)
        with_dates = set(self.marks.exclude(date=None).values_list("trigger__after", flat=True).distinct())
        found: list[OpenDate] = []
        for day in filter(None, unfired.distinct()[:most]):
            state = self.state_on(day)
            due = [self._timetables.is_due(job_id, day) for job_id in state.awaited]
            # A job that never has dates will count for the latest one alone.
            is_to_come = not found or any(due) or not with_dates.isdisjoint(state.awaited)
            if state.awaited and False not in due and is_to_come and not self._has_fired_for(day):
                found.append(state)
        return found[::-1] or [self.state_on(None)]

    def state_on(self, day: date | None) -> OpenDate:
        """Say which jobs have had a run for this date, with the parameters that most of the runs agree on."""
        choices = self._choices(day)
        best: list[Trigger] = []
        for leader in sorted((mark for marks in choices.values() for mark in marks), key=lambda mark: -mark.run_id):
            agreeing = [row for row in self.rows if any(_agree(leader, mark) for mark in choices[row.pk])]
            best = max(best, agreeing, key=len)
        return OpenDate(day, list(map(_job_of, best)), [_job_of(row) for row in self.rows if row not in best])

    def runs_for(self, day: date, values: dict[str, str]) -> list[int]:
        """Return the ids of the runs that fired or would fire this date with these parameters, if all are there."""
        wanted, choices = TriggerMark(values=values), self._choices(day)
        fired = {name for mark in self.marks.filter(date=day) for name in mark.firings}
        for mark in self.marks.filter(is_met=True, firings__has_any_keys=sorted(fired)).exclude(date=day):
            choices[mark.trigger_id].append(mark)
        return [mark.run_id for mark in next(_agreeing(list(choices.values()), [wanted]), [])[1:]]

    def _has_fired_for(self, day: date) -> bool:
        return self.marks.filter(date=day).exclude(firings=[]).exists()

    def _days_to_try(self, new: TriggerMark) -> Iterator[date | None]:
        if new.date is None:
            # Only the latest date will do. An earlier one would fire on old results, beside newer runs that failed.
            if latest := self.marks.aggregate(latest=Max("date"))["latest"]:
                yield latest
            yield None
            return
        yield new.date
        # The run may also stand for the dates on which its job is not due, until it next is.
        later = self.marks.filter(date__range=(new.date + DAY, new.date + DAY * MOST_DATES_STOOD_FOR), is_met=True)
        job_id = next(_job_of(row) for row in self.rows if row.pk == new.trigger_id)
        for day in filter(None, later.order_by("date").values_list("date", flat=True).distinct()):
            if new.firings or self._timetables.is_due(job_id, day) is not False:
                return
            yield day

    def _choices(self, day: date | None) -> dict[int, list[TriggerMark]]:
        """Map the id of each of the trigger's rows to the marks that may stand for its job on this date."""
        at_hand = list(
            self.marks.filter(Q(date=None, firings=[], is_met=True) | Q(date=day or date.min)).order_by("pk")
        )
        choices = {}
        for row in self.rows:
            of_date = [mark for mark in at_hand if mark.trigger_id == row.pk and mark.date]
            undated = [mark for mark in at_hand if mark.trigger_id == row.pk and not mark.date]
            choices[row.pk] = [
                *(mark for mark in of_date if mark.is_met),
                *(mark for mark in undated if not any(other.at > mark.at and _agree(other, mark) for other in of_date)),
                *(self._of_earlier_occurrence(row, day) if day and not of_date else ()),
            ]
        return choices

    def _of_earlier_occurrence(self, row: Trigger, day: date) -> list[TriggerMark]:
        """A job that is not due on a date is represented by its latest earlier occurrence, once."""
        if self._timetables.is_due(job_id := _job_of(row), day) is not False:
            return []
        if self._timetables.dated_rule(job_id):
            earlier = self._timetables.last_due_before(job_id, day)
        else:
            earlier = row.marks.filter(date__lt=day).aggregate(latest=Max("date"))["latest"]
        return list(row.marks.filter(date=earlier, is_met=True, firings=[])) if earlier else []


def _job_of(row: Trigger) -> int:
    assert row.after_id
    return row.after_id


def _agree(one: TriggerMark, other: TriggerMark) -> bool:
    return all(one.values[name] == other.values[name] for name in one.values.keys() & other.values.keys())


def _agreeing(choices: list[list[TriggerMark]], chosen: list[TriggerMark]) -> Iterator[list[TriggerMark]]:
    """Yield each way to go on from `chosen` with one mark from each list, so that all their parameters agree."""
    if not choices:
        yield chosen
    elif all(choices):
        for mark in choices[0]:
            if all(_agree(mark, other) for other in chosen):
                yield from _agreeing(choices[1:], [*chosen, mark])
