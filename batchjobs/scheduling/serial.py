"""Keeping the jobs that queue on a serial key out of the way of the search for due jobs.

A job that is not first in line is marked `is_behind`. The mark is only a hint, since the order is checked again when a
job is started. A race can leave the first job in line marked, so each server clears such marks every second.
"""

from batchjobs.kit import db
from batchjobs.models import BatchJob
from batchjobs.scheduling.wakeups import Topic, wake

# Flips the mark of the given job and of the first job in line (`head`), where the mark is wrong.
_LINE_UP = """
WITH head AS (
    SELECT id FROM batchjobs_batchjob WHERE serial_key = :key AND serial_key <> '' AND status = 'waiting'
    ORDER BY due_at, id LIMIT 1)
UPDATE batchjobs_batchjob SET is_behind = NOT is_behind WHERE id = ANY(ARRAY(
    SELECT id FROM batchjobs_batchjob WHERE id = ANY(ARRAY[:job::bigint, (SELECT id FROM head)])
      AND status || '' /* hide from index */ = 'waiting' AND (is_behind = (id = (SELECT id FROM head)))
    FOR NO KEY UPDATE SKIP LOCKED))
RETURNING is_behind
"""
# Clears the mark of the first job in line on every serial key.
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
    """Mark the job unless it is first in line, and unmark the job that is. Call it after storing the job."""
    if (False,) in db.query(_LINE_UP, key=job.serial_key, job=job.pk):
        wake(Topic.JOBS)


def free_heads() -> None:
    if db.any_row(BatchJob, "status = 'waiting' AND is_behind") and db.query(_FREE_HEADS):
        wake(Topic.JOBS)
