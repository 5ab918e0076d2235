"""The workings of `ctx`, for one attempt."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, datetime
from functools import cached_property
from typing import Any, Protocol
from zoneinfo import ZoneInfo

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.engine.attempts import finish, outputs, runtime_tasks
from batchjobs.engine.attempts.other_code import Unaccepted
from batchjobs.engine.attempts.reporter import Reporter
from batchjobs.engine.claiming.batch_sizes import BatchSizes
from batchjobs.engine.claiming.claimer import Claim, Claimer
from batchjobs.engine.connections.side import SideConnection
from batchjobs.kit import db
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.refusals import message_of
from batchjobs.kit.results import NotStorable, as_json
from batchjobs.kit.scopes import limit_of
from batchjobs.kit.text import storable
from batchjobs.models import BatchJob, Run
from batchjobs.tasks import named
from batchjobs.tasks.context import TaskContext
from batchjobs.tasks.params import plain_json
from batchjobs.tasks.plan import PlannedTask
from batchjobs.tasks.runtime import RunHeader

_CANCEL_CHECK_SECONDS = 0.1
_CANCEL_REQUESTED = """
SELECT t.status <> 'executing' OR t.attempt <> :attempt OR r.status = 'canceling'
FROM batchjobs_taskrun t JOIN batchjobs_run r ON r.id = t.run_id WHERE t.id = :task_id
"""
_FAMILY_COUNTS = """
SELECT key, sum(value::bigint)::bigint FROM (
    SELECT counts FROM batchjobs_taskrun WHERE id = :head
    UNION ALL
    SELECT counts FROM batchjobs_taskrun WHERE run_id = :run AND parent_id = :head
) family, jsonb_each_text(counts)
GROUP BY key
"""


# These are lazy, because they are raised while the task's own language may be active.
_NO_SCOPE = gettext_lazy("This job is of several companies, so it has no scope. Start a job for each.")
_STOPPED = gettext_lazy("The server was stopped.")
_STATE_IS_NOT_PLAIN = gettext_lazy("A checkpoint's state must be plain JSON, and {value} is not.")


class HandBack(BaseException):
    """Raised to free the thread without using up a retry. The task later goes on from its last checkpoint."""

    def __init__(self, reason: Words, delay: float = 0) -> None:
        super().__init__(reason)
        self.delay = delay


class Park(BaseException):
    """Raised to free the thread while a person decides or a called job runs. The argument says which."""


class Host(Protocol):
    """Whatever runs tasks: a worker, or the test kit."""

    side: SideConnection
    # The worker's own process has had a SIGTERM, as have the programs that its task started.
    is_terminated: bool

    @property
    def sizes(self) -> BatchSizes: ...

    def is_stopping(self) -> bool: ...

    def give_way(self, claim: Claim) -> None:
        """Let more urgent work use the thread, raising HandBack if need be."""

    def claimer_if_free(self) -> Claimer | None:
        """Return the claimer, if the next task may be claimed in the transaction that completes this one."""

    def is_known_elsewhere(self, claim: Claim) -> bool: ...


# The task that is running now, for code that a task calls without passing its `ctx`.
current_task: ContextVar["RunningTask | None"] = ContextVar("batchjobs_task", default=None)


class RunningTask(TaskContext):
    """The `ctx` of a task. Whatever it adds to TaskContext is for the engine and its extensions, and is not public."""

    def __init__(self, claim: Claim, host: Host, *, atomic: bool) -> None:
        self.claim, self.side, self.reporter = claim, host.side, Reporter(claim, host.side)
        self.attempt, self.job_id, self.run_id = claim.attempt, claim.job_id, claim.run_id
        self.state = db.from_json(claim.state)
        # If this is set, each checkpoint resets the count of the task's lost workers.
        self.checkpoints_forgive_crashes = False
        self._host, self._atomic, self.thread = host, atomic, threading.get_ident()
        self._counts: Counter[str] = Counter(db.from_json(claim.counts))
        self._next_cancel_check, self._cancel_requested = 0.0, False
        self.result: str | None = None  # JSON
        # This is true while whatever is written can commit only by passing the fence.
        self.is_fenced = atomic
        self._unwritten_files: list[outputs.Attachment] = []

    @property
    def key(self) -> str:
        return f"{self.claim.run_key}-{self.claim.id}"

    @property
    def scheduled_for(self) -> datetime:
        return datetime.fromisoformat(self.claim.scheduled_for).astimezone(ZoneInfo(self.claim.time_zone))

    @cached_property
    def business_date(self) -> date:
        return Run.objects.values_list("date", flat=True).get(pk=self.run_id)

    @cached_property
    def run_by(self) -> Any:
        return get_user_model()._default_manager.filter(pk=self.claim.run_by_id).first()  # type: ignore[misc]

    @cached_property
    def job(self) -> BatchJob:
        return BatchJob.objects.get(pk=self.job_id)

    @property
    def scope(self) -> str | None:
        if len(limit_of(self.job.companies) or ()) > 1:
            # None would tell the task to work on all companies.
            raise ValidationError(_NO_SCOPE)
        return self.job.scope

    @cached_property
    @project_language()
    def run_params(self) -> dict[str, Any]:
        job_name, stored = Run.objects.values_list("job__name", "params").get(pk=self.run_id)
        try:
            return named.clean_params(job_name, stored)
        except ValidationError as refusal:
            raise Unaccepted(_("The run's parameters: {reason}").format(reason=message_of(refusal))) from None

    @cached_property
    def header(self) -> RunHeader:
        claim = self.claim
        return RunHeader(
            PlannedTask(task=claim.name, caption=claim.caption, ignore_failure=claim.ignore_failure, pk=claim.id)
        )

    @property
    def cancel_requested(self) -> bool:
        if not self._cancel_requested and time.monotonic() >= self._next_cancel_check:
            self._cancel_requested = db.query(_CANCEL_REQUESTED, attempt=self.attempt, task_id=self.claim.id)[0][0]
            self._next_cancel_check = time.monotonic() + _CANCEL_CHECK_SECONDS
        return self._cancel_requested

    def log(self, text: object) -> None:
        self.reporter.log(str(text))

    def progress(self, done: int, total: int | None = None) -> None:
        self.reporter.progress(int(done), None if total is None else int(total))

    def count(self, name: str, number: int = 1) -> None:
        self._counts[storable(name, 60)] += int(number)

    def results(self) -> list[tuple[str, Any]]:
        return outputs.results_for(self.claim)

    def files(self) -> list[tuple[str, bytes]]:
        return [(name, bytes(data)) for name, data in outputs.files_for(self.claim).values_list("name", "data")]

    def attach(self, name: str, data: bytes | str) -> None:
        attachment = outputs.checked(name, data)
        if self.is_fenced:
            attachment.write(self.claim)
        else:
            self._unwritten_files.append(attachment)

    def keep_result(self, value: object) -> None:
        try:
            self.result = None if value is None else as_json(value, outputs.MOST_BYTES)
        except NotStorable as error:
            self.log(" ".join([_("What the task returned is not kept as its result."), str(error)]))

    @contextmanager
    def checkpoint(self, state: Any) -> Iterator[None]:
        if self._atomic:
            raise RuntimeError(
                "An atomic task commits once, at its end. Use @batch_task(atomic=False) for checkpoints."
            )
        counts_before, tasks_before = self._counts.copy(), len(self.header.tasks)
        committed = False

        def note_commit() -> None:
            nonlocal committed
            committed = True

        try:
            with transaction.atomic(durable=True):
                # This is registered before the task's own hooks, because one that raises would skip it.
                transaction.on_commit(note_commit)
                self._write_files()
                self.is_fenced = True
                link = connection.connection
                try:
                    yield
                finally:
                    db.refuse_if_closed(link)
                stored = plain_json(state, _STATE_IS_NOT_PLAIN)
                self._pass_fence(stored)
            # Inside a test's transaction no on_commit hook runs.
            note_commit()
        finally:
            self.is_fenced = False
            if committed:
                self.state, self._unwritten_files = stored, []
                self.header.mark_written()
            else:
                self._counts = counts_before
                self.header.roll_back_to(tasks_before)
        self._heed_stop()

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Take back the counts and run-time tasks that the block added, if it raises. Use it around a savepoint."""
        counts_before, tasks_before = self._counts.copy(), len(self.header.tasks)
        try:
            yield
        except BaseException:
            self._counts = counts_before
            self.header.roll_back_to(tasks_before)
            raise

    def family_counts(self, head_id: int) -> Counter[str]:
        """Sum the committed counts of the task `head_id` and of the run-time tasks that it added."""
        return Counter(dict(db.query(_FAMILY_COUNTS, run=self.run_id, head=head_id)))

    def give_way(self) -> None:
        """Let more urgent work use the thread, which may raise HandBack. Call it only between checkpoints."""
        self._heed_stop()
        self._host.give_way(self.claim)

    @property
    def has_leftovers(self) -> bool:
        return bool(self._unwritten_files or self._counts or "header" in vars(self))

    def write_leftovers(self) -> None:
        """Write the counts, files and run-time tasks that no checkpoint has written, as the task completes."""
        self._write_files()
        has_used_header = "header" in vars(self)
        if self._counts or has_used_header:
            self._pass_fence(db.from_json(self.claim.state) if self._atomic else self.state)

    def _write_files(self) -> None:
        for attachment in self._unwritten_files:
            attachment.write(self.claim)

    def _heed_stop(self) -> None:
        if self._host.is_stopping():
            raise HandBack(_STOPPED)

    @project_language()
    def _pass_fence(self, state: Any) -> None:
        self.header.save()
        has_children = bool(self.header.saved)
        finish.fence(
            self.claim,
            state=state,
            counts=self._counts,
            has_children=has_children,
            forgive_crashes=self.checkpoints_forgive_crashes,
        )
        if has_children:
            runtime_tasks.write(self.header, self.claim)
