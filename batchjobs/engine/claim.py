"""Taking a ready task. The claim and its attempt are one statement, and commit before the task's body starts."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from batchjobs import db
from batchjobs.engine import served
from batchjobs.states import Priority, Status, sql_sources

# How long a worker trusts its last look at all the queues, and its place in them.
FRESH_SECONDS = 0.05
CURSOR_SECONDS = 0.25
_BEGINNING = (datetime(1970, 1, 1, tzinfo=UTC), 0)


class Claim(NamedTuple):
    id: int
    run_id: int
    parent_id: int | None
    group_id: int
    priority: int
    ready_at: datetime
    name: str
    caption: str
    params: str
    state: str | None
    counts: str | None
    attempt: int
    ignore_failure: bool
    job_id: int
    run_status: str
    run_key: UUID
    scheduled_for: datetime
    time_zone: str
    run_by_id: object
    limited: bool


class Queue(NamedTuple):
    """The ready tasks of one group and priority, with the oldest of them."""

    group_id: int
    priority: int
    limit: int | None
    ready_at: datetime
    task_id: int


_RUNNING_IN_GROUP = "SELECT count(*) FROM batchjobs_taskrun WHERE group_id = {} AND worker_id IS NOT NULL"
_READY_FROM_CURSOR = """
status = 'ready' AND ready_at <= statement_timestamp() AND (ready_at, id) >= (%(at)s, %(id)s::bigint)
ORDER BY ready_at, id LIMIT 1
"""
_QUEUES = f"""
SELECT g.id, p.weight, g."limit", head.ready_at, head.id
FROM ({served.GROUPS}) g, unnest(ARRAY{Priority.values}::smallint[]) p(weight), LATERAL (
    SELECT ready_at, id FROM batchjobs_taskrun
    WHERE group_id = g.id AND priority = p.weight AND {_READY_FROM_CURSOR}) head
WHERE (g."limit" IS NULL OR g."limit" > ({_RUNNING_IN_GROUP.format("g.id")})) AND {served.WORKER_MAY_WORK}
"""
# The subquery runs once, as a scalar: joined to the update it could be run again, and claim more than one row.
_CLAIM = f"""
WITH task AS (
    UPDATE batchjobs_taskrun t SET status = 'executing', worker_id = %(worker)s, attempt = attempt + 1, reason = '',
        started_at = coalesce(started_at, clock_timestamp())
    WHERE status || '' IN ({sql_sources("task: claim")}) AND id = (
        SELECT id FROM batchjobs_taskrun WHERE {{}}
        FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING t.*
), attempt AS (
    INSERT INTO batchjobs_attempt (task_id, number, server, pid, started_at)
    SELECT id, attempt, %(server_name)s, %(pid)s, clock_timestamp() FROM task
)
SELECT t.id, t.run_id, t.parent_id, t.group_id, t.priority, t.ready_at, t.name, t.caption, t.params, t.state, t.counts,
       t.attempt, t.ignore_failure, r.job_id, r.status, r.key, r.scheduled_for, r.time_zone, r.run_by_id,
       (SELECT "limit" IS NOT NULL FROM batchjobs_batchgroup WHERE id = t.group_id)
FROM task t, LATERAL (SELECT * FROM batchjobs_run WHERE id = t.run_id OFFSET 0) r
"""
_IN_QUEUE = "group_id = %(group)s AND priority = %(priority)s"
_CLAIM_OLDEST = _CLAIM.format(f"{_IN_QUEUE} AND {_READY_FROM_CURSOR}")
_CLAIM_SIBLING = _CLAIM.format(f"""
{_IN_QUEUE} AND status = 'ready' AND ready_at = %(at)s AND id > %(id)s
AND run_id + 0 = %(run)s AND parent_id IS NOT DISTINCT FROM %(parent)s::bigint
AND (SELECT NOT paused AND "limit" IS NULL FROM batchjobs_batchgroup WHERE id = %(group)s)
ORDER BY ready_at, id LIMIT 1
""")
_MARK_STARTED = f"""
WITH job AS (SELECT id FROM batchjobs_batchjob WHERE id = %(job)s FOR NO KEY UPDATE {{}}),
run AS (
    UPDATE batchjobs_run SET status = 'executing', started_at = clock_timestamp()
    WHERE id = %(run)s AND status || '' IN ({sql_sources("run: start")}) AND EXISTS (SELECT FROM job) RETURNING job_id
)
UPDATE batchjobs_batchjob SET status = 'executing', due_at = NULL
WHERE id = (SELECT job_id FROM run) AND status IN ({sql_sources("run: start")}) RETURNING id
"""
_OPEN_GROUPS = f"""
SELECT name FROM unnest(%(names)s::text[]) wanted(name) WHERE {served.WORKER_MAY_WORK} AND (
    name IN (SELECT name FROM ({served.GROUPS}) g)
    OR NOT EXISTS (SELECT FROM batchjobs_batchgroup WHERE name = wanted.name)
       AND NOT EXISTS (SELECT FROM batchjobs_batchserver_groups WHERE batchserver_id = %(server)s))
"""


class Claimer:
    """One worker's view of the queues. Call `db.prefer_indexes` in the transaction first."""

    def __init__(self, server_id: int, server_name: str, worker_id: int, pid: int) -> None:
        self.identity = {"server": server_id, "server_name": server_name, "worker": worker_id, "pid": pid}
        self._credit: dict[tuple[int, int], int] = defaultdict(int)
        self._cursor, self._cursor_expires = _BEGINNING, 0.0
        self._one_queue_until = 0.0

    def claim(self) -> Claim | None:
        # The cursor steps over dead index entries, which a long transaction elsewhere keeps from being cleared.
        # It also steps over a task that committed late, so it is reset often, and before the worker goes idle.
        if time.monotonic() < self._cursor_expires and (claim := self._claim_from(self._cursor)):
            return claim
        self._cursor_expires = time.monotonic() + CURSOR_SECONDS
        return self._claim_from(_BEGINNING)

    def claim_sibling(self, finished: Claim) -> Claim | None:
        """The next task of the same family. Holding it proves the family unfinished, without the job's lock."""
        if time.monotonic() > self._one_queue_until:
            return None
        place = {"at": finished.ready_at, "id": finished.id, "run": finished.run_id, "parent": finished.parent_id}
        return self._take(_CLAIM_SIBLING, {"group": finished.group_id, "priority": finished.priority, **place})

    def claim_task(self, task_id: int) -> Claim | None:
        """That very task, whatever its group and time: for the test kit."""
        return self._take(_CLAIM.format("id = %(id)s"), {"id": task_id})

    def queues(self, cursor: tuple[datetime, int] = _BEGINNING) -> list[Queue]:
        return list(map(Queue._make, db.query(_QUEUES, {**self.identity, "at": cursor[0], "id": cursor[1]})))

    def open_groups(self, names: list[str]) -> set[str]:
        return {row[0] for row in db.query(_OPEN_GROUPS, {**self.identity, "names": names})}

    def _claim_from(self, cursor: tuple[datetime, int]) -> Claim | None:
        queues = self.queues(cursor)
        self._one_queue_until = time.monotonic() + FRESH_SECONDS if len(queues) == 1 else 0
        self._cursor = min(((queue.ready_at, queue.task_id) for queue in queues), default=cursor)
        # Smooth weighted round robin: each waiting queue earns its weight, and the one that is served pays for all.
        for queue in sorted(queues, key=lambda queue: (-self._credit[queue[:2]] - queue.priority, queue.ready_at)):
            if queue.limit is not None and not _has_room(queue.group_id):
                continue
            place = {"group": queue.group_id, "priority": queue.priority, "at": queue.ready_at, "id": queue.task_id}
            if claim := self._take(_CLAIM_OLDEST, place):
                self._credit = defaultdict(int, {q[:2]: self._credit[q[:2]] + q.priority for q in queues})
                self._credit[queue[:2]] -= sum(q.priority for q in queues)
                return claim
        return None

    def _take(self, statement: str, place: dict[str, object]) -> Claim | None:
        if not (taken := db.query(statement, {**self.identity, **place})):
            return None
        claim = Claim._make(taken[0])
        if claim.run_status == Status.READY and mark_started(claim, wait=False):
            return claim._replace(run_status=Status.EXECUTING)
        return claim


def mark_started(claim: Claim, *, wait: bool) -> bool:
    statement = _MARK_STARTED.format("" if wait else "SKIP LOCKED")
    return bool(db.query(statement, {"job": claim.job_id, "run": claim.run_id}))


def _has_room(group_id: int) -> bool:
    """Counts rows under a lock: a counter could leak. One lock for all groups leaves no order to get wrong."""
    db.lock("batchjobs", "limited groups")
    running = _RUNNING_IN_GROUP.format("g.id")
    room = f"""SELECT "limit" IS NULL OR "limit" > ({running}) FROM batchjobs_batchgroup g WHERE id = %s"""
    return bool(db.query(room, [group_id])[0][0])
