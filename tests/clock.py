"""A clock that a test sets, for Python and for PostgreSQL. It lasts as long as the test's transaction."""

from datetime import UTC, datetime

from django.db import connection
from django.utils import timezone

from batchjobs.engine.lifecycle import deadlines
from batchjobs.engine.starting.due_jobs import start_job
from batchjobs.models import ACTIVE, BatchJob
from batchjobs.scheduling import timetable
from batchjobs.testing import _run_ready_tasks

_SHADOW_THE_CLOCKS = """
CREATE SCHEMA test_clock;
CREATE FUNCTION test_clock.clock_timestamp() RETURNS timestamptz LANGUAGE sql
    AS $$ SELECT pg_catalog.clock_timestamp() + current_setting('test.shift')::interval $$;
CREATE FUNCTION test_clock.statement_timestamp() RETURNS timestamptz LANGUAGE sql STABLE
    AS $$ SELECT pg_catalog.statement_timestamp() + current_setting('test.shift')::interval $$;
SET LOCAL test.shift = '0';
SET LOCAL search_path = public, test_clock, pg_catalog;
"""
_DEFAULTS_THAT_READ_A_CLOCK = """
SELECT adrelid::regclass::text, attname FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
WHERE pg_get_expr(adbin, adrelid) LIKE '%_timestamp()' AND adrelid::regclass::text LIKE 'batchjobs%'
"""


class Clock:
    def __init__(self, monkeypatch):
        with connection.cursor() as cursor:
            cursor.execute(_DEFAULTS_THAT_READ_A_CLOCK)
            columns = cursor.fetchall()
            cursor.execute(_SHADOW_THE_CLOCKS)
            for table, column in columns:
                cursor.execute(f'ALTER TABLE {table} ALTER "{column}" SET DEFAULT test_clock.clock_timestamp()')
        self.set(datetime.now(UTC))
        monkeypatch.setattr(timezone, "now", lambda: datetime.now(UTC) + self._shift)

    def set(self, moment):
        """Jump to a moment, as if no server had run since. A text is in the project's time zone."""
        if isinstance(moment, str):
            moment = datetime.fromisoformat(moment).replace(tzinfo=timezone.get_default_timezone())
        self._shift = moment - datetime.now(UTC)
        with connection.cursor() as cursor:
            cursor.execute("SELECT set_config('test.shift', %s, true)", [f"{self._shift.total_seconds():f} seconds"])

    def serve(self, moment=None):
        """Do what a server would that starts at this moment, until nothing more is due."""
        if moment:
            self.set(moment)
        for _ in range(1000):
            deadlines.alert_on_missed()
            for run_id in BatchJob.objects.filter(status__in=ACTIVE).values_list("last_run", flat=True):
                _run_ready_tasks(run_id)
            timetable.notice_requests()
            due = BatchJob.objects.filter(status="waiting", due_at__lte=timezone.now()).order_by("due_at", "pk")
            if not (job := due.first()):
                return
            start_job(job.pk, timezone.now())
        raise AssertionError(f"“{job}” is due for ever.")

    def serve_until(self, end):
        """Do what a server would that is up from now until then."""
        if isinstance(end, str):
            end = datetime.fromisoformat(end).replace(tzinfo=timezone.get_default_timezone())
        self.serve()
        while job := BatchJob.objects.filter(status="waiting", due_at__lte=end).order_by("due_at").first():
            self.serve(max(job.due_at, timezone.now()))
        self.serve(end)
