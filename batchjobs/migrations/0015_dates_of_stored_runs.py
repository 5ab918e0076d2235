from datetime import time
from typing import Any

from django.conf import settings
from django.db import migrations, models

# An occurrence is dated if its job's rule fires at most daily. A cron line does so if it names one minute and one hour.
DATE_RUNS = r"""
UPDATE batchjobs_run r SET
    date = ((scheduled_for AT TIME ZONE CASE WHEN is_occurrence THEN time_zone ELSE %(zone)s END)
        - %(day_starts)s::time::interval)::date,
    is_dated = is_occurrence AND job_id IN (
        SELECT job_id FROM batchjobs_jobrecurrence
        WHERE unit IN ('day', 'week', 'month', 'year') OR (unit = 'hour' AND every >= 24)
            OR (unit = 'minute' AND every >= 1440)
            OR cron ~* '^\s*(\d+\s+\d+\s|@(daily|midnight|weekly|monthly|yearly|annually))')
"""
MARK_COUNTED_RUNS = """
INSERT INTO batchjobs_triggermark (trigger_id, date, params, values, run_id, is_met, was_idle, lineage, firings, at)
SELECT t.id, CASE WHEN r.is_dated THEN r.date END, '{}', '{}', t.counted_run_id, true, false,
    coalesce(r.lineage, '{}'), CASE WHEN t.is_met THEN '[]' ELSE '["before there were dates"]' END::jsonb,
    coalesce(r.ended_at, now())
FROM batchjobs_trigger t LEFT JOIN batchjobs_run r ON r.id = t.counted_run_id
WHERE t.counted_run_id IS NOT NULL AND (t.is_met OR r.is_dated);

UPDATE batchjobs_run r SET counted_as = counted.conditions FROM (
    SELECT counted_run_id, jsonb_agg(DISTINCT condition) AS conditions FROM batchjobs_trigger GROUP BY 1) counted
WHERE r.id = counted.counted_run_id
"""
# Only a job's latest run could be resumed in release 1.1, so no earlier failure is raised again.
OPEN_FAILURES = """
WITH failed AS (
    UPDATE batchjobs_run r SET needs_someone = true FROM batchjobs_batchjob j
    WHERE j.last_run_id = r.id AND r.status = 'error' AND (
        r.ended_at > now() - interval '7 days' OR j.on_request OR j.id IN (SELECT job_id FROM batchjobs_jobrecurrence))
    RETURNING r.job_id, r.date)
UPDATE batchjobs_batchjob j SET failed_date = failed.date FROM failed WHERE j.id = failed.job_id
"""
STOP_ENDED_SCHEDULES = """
UPDATE batchjobs_batchjob j SET is_stopped = true
WHERE status = 'canceled' AND next_occurrence IS NULL AND id IN (SELECT job_id FROM batchjobs_jobrecurrence)
    AND EXISTS (
        SELECT FROM batchjobs_auditentry
        WHERE job_id = j.id AND run_id = j.last_run_id AND action = 'cancel' AND detail = 'Before its next run.')
"""


def date_runs(apps: Any, schema_editor: Any) -> None:
    day_starts = time.fromisoformat(getattr(settings, "BATCHJOBS", {}).get("DAY_STARTS", "00:00"))
    with schema_editor.connection.cursor() as cursor:
        cursor.execute(DATE_RUNS, {"zone": settings.TIME_ZONE, "day_starts": day_starts.isoformat()})


class Migration(migrations.Migration):
    dependencies = [("batchjobs", "0014_business_dates")]

    operations = [
        # A table cannot be altered while checks of its foreign keys are outstanding.
        migrations.RunSQL("SET CONSTRAINTS ALL IMMEDIATE"),
        migrations.RunPython(date_runs),
        migrations.RunSQL([MARK_COUNTED_RUNS, OPEN_FAILURES, STOP_ENDED_SCHEDULES]),
        migrations.AlterField(model_name="run", name="date", field=models.DateField(verbose_name="business date")),
        migrations.RemoveField(model_name="trigger", name="counted_run_id"),
        migrations.RemoveField(model_name="trigger", name="is_met"),
    ]
