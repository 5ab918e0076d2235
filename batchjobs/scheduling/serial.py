"""Keeping the jobs that queue on a serial key out of the way of the search for due jobs.

`is_behind` is only a hint: whose turn it is is decided when a job is started. A race can leave the first in line
marked, so each server frees those every second.
"""

from batchjobs.kit import db
from batchjobs.models import BatchJob
from batchjobs.scheduling.wakeups import Topic, wake

_LINE_UP = """
WITH head AS (
    SELECT id FROM batchjobs_batchjob WHERE serial_key = :key AND serial_key <> '' AND status = 'waiting'
    ORDER BY due_at, id LIMIT 1)
UPDATE batchjobs_batchjob SET is_behind = NOT is_behind WHERE id = ANY(ARRAY(
    SELECT id FROM batchjobs_batchjob WHERE id = ANY(ARRAY[:job::bigint, (SELECT id FROM head)])
      AND status || '' = 'waiting' AND (is_behind = (id = (SELECT id FROM head))) FOR NO KEY UPDATE SKIP LOCKED))
RETURNING is_behind
"""
_FREE_HEADS = """
UPDATE batchjobs_batchjob SET is_behind = false WHERE id = ANY(ARRAY(
    SELECT id FROM batchjobs_batchjob WHERE is_behind AND id = ANY(ARRAY(
        SELECT (SELECT id FROM batchjobs_batchjob
                WHERE serial_key = line.serial_key AND serial_key <> '' AND status = 'waiting'
                ORDER BY due_at, id LIMIT 1)
        FROM (SELECT DISTINCT serial_key FROM batchjobs_batchjob WHERE status = 'waiting' AND is_behind) line))
    FOR NO KEY UPDATE SKIP LOCKED))
RETURNING id
"""


def line_up(job: BatchJob) -> None:
    """After a job with a serial key has been stored: mark it unless it is first in line, and free the one that is."""
    if (False,) in db.query(_LINE_UP, key=job.serial_key, job=job.pk):
        wake(Topic.JOBS)


def free_heads() -> None:
    if db.any_row(BatchJob, "status = 'waiting' AND is_behind") and db.query(_FREE_HEADS):
        wake(Topic.JOBS)
