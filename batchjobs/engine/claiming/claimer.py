"""Taking a ready task. The claim and its attempt are one statement, and commit before the task's body starts."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db import transaction

from batchjobs.conf import setting
from batchjobs.engine.claiming import statements
from batchjobs.engine.claiming.batch_sizes import BatchSizes
from batchjobs.engine.claiming.fair_share import FairShare, Queue
from batchjobs.kit import db
from batchjobs.models import TaskRun
from batchjobs.scheduling.wakeups import Topic, wake
from batchjobs.tasks import registry

# A worker that found work in only one queue stays in that queue for this long before it reads all queues again.
ONE_QUEUE_SECONDS = 0.05
# The cursor is the place in the queues from which a worker searches. It returns to the beginning this often.
CURSOR_SECONDS = 0.25
# A place in a queue is a task's `ready_at` and id.
Place = tuple[datetime | str, int]
Search = dict[str, object]  # the parameters of a claim
_BEGINNING: Place = (datetime(1970, 1, 1, tzinfo=UTC), 0)
_SAVEPOINT, _UNDO = db.Statement("SAVEPOINT follower"), "ROLLBACK TO follower"


class Claim(NamedTuple):
    """A task that a worker has taken, with what the attempt needs to know about its run and its job."""

    id: int
    run_id: int
    parent_id: int | None
    group_id: int
    priority: int
    # Times stay text until they are needed, since Django parses them slowly.
    ready_at: str
    name: str
    caption: str
    params: str
    state: str | None
    counts: str | None
    attempt: int
    ignore_failure: bool
    retries: int | None
    timeout: timedelta | None
    is_only_task: bool
    job_id: int
    run_key: str
    scheduled_for: str
    time_zone: str
    run_by_id: object
    run_is_canceling: bool
    run_was_unstarted: bool
    has_unique_key: bool
    # Whether the claim moved the run to Executing. It cannot while another transaction has the job's lock.
    has_started_run: bool
    group_has_limit: bool = False


# During a deploy, servers know different tasks. This lists "group id,task name" for each task that this server lacks
# and another live server can run. For a task that both have in different code, it adds this server's code.
_KNOWN_ELSEWHERE = """
SELECT DISTINCT concat_ws(',', g.id, task, CASE WHEN task = ANY(:known::text[]) THEN ours.code END)
FROM batchjobs_batchserver s, jsonb_array_elements_text(s.tasks) task, batchjobs_batchgroup g,
    (SELECT code FROM batchjobs_batchserver WHERE id = :server) ours
WHERE NOT s.stopped AND NOT s.draining AND s.last_seen > clock_timestamp() - make_interval(secs => :lease)
  AND (task <> ALL(:known::text[]) OR s.code <> ours.code)
  AND (SELECT bool_or(batchgroup_id = g.id) FROM batchjobs_batchserver_groups WHERE batchserver_id = s.id) IS NOT FALSE
"""
# Undoes first claims: the tasks are Ready again, and their attempts are deleted.
_PUT_BACK = """
WITH task AS (
    UPDATE batchjobs_taskrun SET status = 'ready', worker_id = NULL, attempt = 0, started_at = NULL
    WHERE id = ANY(:ids::bigint[]) AND status = 'executing' AND attempt = 1 RETURNING id
)
DELETE FROM batchjobs_attempt WHERE task_id = ANY(ARRAY(SELECT id FROM task)) RETURNING task_id
"""
_HAS_ROOM = """
SELECT "limit" IS NULL OR "limit" > (
    SELECT count(*) FROM batchjobs_taskrun WHERE group_id = g.id AND worker_id IS NOT NULL)
FROM batchjobs_batchgroup g WHERE id = :group_id
"""
# Selects those of the named groups that this worker may take work from now. A group that no job has named yet has no
# row, and is served by the servers that take all groups.
_OPEN_GROUPS = """
SELECT name FROM unnest(:names::text[]) wanted(name)
WHERE EXISTS (
    SELECT FROM batchjobs_worker w JOIN batchjobs_batchserver s ON s.id = w.server_id
    WHERE w.id = :worker AND w.fate = '' AND NOT s.draining AND (s.max_threads IS NULL OR s.max_threads > (
        SELECT count(*) FROM batchjobs_worker WHERE server_id = s.id AND id < w.id)))
  AND (
    name IN (
        SELECT g.name FROM batchjobs_batchgroup g
        WHERE NOT g.paused AND NOT (SELECT draining FROM batchjobs_batchserver WHERE id = :server)
          AND coalesce(  -- a server that lists no groups takes all
              (SELECT bool_or(batchgroup_id = g.id) FROM batchjobs_batchserver_groups WHERE batchserver_id = :server),
              true))
    OR NOT EXISTS (SELECT FROM batchjobs_batchgroup WHERE name = wanted.name)
       AND NOT EXISTS (SELECT FROM batchjobs_batchserver_groups WHERE batchserver_id = :server))
"""


class Claimer:
    """One worker's view of the queues. Call `db.prefer_indexes` in the transaction first."""

    def __init__(self, server_id: int, server_name: str, worker_id: int, pid: int) -> None:
        self._identity: Search = {
            "server": server_id,
            "server_name": server_name,
            "worker": worker_id,
            "pid": pid,
            "left_to_others": "[]",
        }
        self.sizes, self._share = BatchSizes(), FairShare()
        self._cursor, self._cursor_expires = _BEGINNING, 0.0
        # This is the only queue that had work at the last look, if there was just one and its group has no limit.
        self._one_queue: tuple[int, int] | None = None
        self._one_queue_until = 0.0

    def claim(self) -> list[Claim]:
        """Claim the task whose turn it is, or a batch if that task is quick."""
        # The cursor steps over dead index entries, which a long transaction elsewhere keeps from being cleared.
        # It also steps over a task that committed late, so it is reset often, and before the worker goes idle.
        if (claims := self._claim_from(cursor := self._fresh_cursor())) or cursor == _BEGINNING:
            return claims
        self._cursor_expires = 0
        return self._claim_from(self._fresh_cursor())

    def claim_follower_after(self, done: Claim, *before: db.Statement | None) -> tuple[list[list[Any]], list[Claim]]:
        """Run the statements and, in the same round trip, claim the next task in the queue of `done`.

        Returns the statements' rows and the claims. Nothing is claimed unless that queue alone has work. If the last
        look at the queues is too old to tell, the trip includes another, and the claim is undone if need be.
        """
        if self._one_queue != (queue := (done.group_id, done.priority)):
            return db.in_one_trip(*before), []
        if time.monotonic() < self._one_queue_until:
            *rows, claimed = db.in_one_trip(*before, self._claiming(queue, (done.ready_at, done.id + 1)))
            return rows, [Claim(*row) for row in claimed]
        looking, claiming = self._looking(cursor := self._fresh_cursor()), self._claiming(queue, cursor)
        *rows, queues, _, claimed = db.in_one_trip(*before, looking, _SAVEPOINT, claiming)
        self._note(list(map(Queue._make, queues)), cursor)
        if self._one_queue == queue:
            return rows, [Claim(*row) for row in claimed]
        db.script(_UNDO)
        return rows, []

    def learn_what_to_leave(self) -> set[str]:
        """Note and return the tasks that this server lacks and another live server has, so that claims skip them.

        A task that no live server has is still claimed here, and fails.
        """
        known = {"known": list(registry.tasks), "server": self._identity["server"]}
        left = {pair for (pair,) in db.query(_KNOWN_ELSEWHERE, lease=setting("LEASE_SECONDS"), **known)}
        self._identity["left_to_others"] = db.to_json(sorted(left))
        return left

    def claim_task(self, task: TaskRun) -> Claim | None:
        """Claim this very task, even if its group is paused or its time has not come. The test kit uses this."""
        assert task.ready_at
        sql, search = self._claiming((task.group_id, task.priority), (task.ready_at, task.pk))
        return next((Claim(*row) for row in db.query(sql, **{**search, "until": task.ready_at})), None)

    def queues(self, cursor: Place = _BEGINNING) -> list[Queue]:
        sql, params = self._looking(cursor)
        return list(map(Queue._make, db.query(sql, **params)))

    def open_groups(self, names: list[str]) -> set[str]:
        return {name for (name,) in db.query(_OPEN_GROUPS, **self._identity, names=names)}

    def _fresh_cursor(self) -> Place:
        if time.monotonic() >= self._cursor_expires:
            self._cursor, self._cursor_expires = _BEGINNING, time.monotonic() + CURSOR_SECONDS
        return self._cursor

    def _note(self, queues: list[Queue], cursor: Place) -> None:
        self._one_queue = queues[0].key if len(queues) == 1 and queues[0].limit is None else None
        self._one_queue_until = time.monotonic() + ONE_QUEUE_SECONDS
        self._cursor = min(((queue.ready_at, queue.task_id) for queue in queues), default=cursor)

    def _claim_from(self, cursor: Place) -> list[Claim]:
        self._note(queues := self.queues(cursor), cursor)
        for queue in self._share.in_turn(queues):
            if (has_limit := queue.limit is not None) and not _has_room(queue.group_id):
                continue
            # A group with a limit has no batches, because the limit counts each claimed task.
            sql, search = self._claiming(queue.key, (queue.ready_at, queue.task_id), in_batches=not has_limit)
            if claimed := db.query(sql, **search):
                self._share.charge(queue, queues)
                return [Claim(*row)._replace(group_has_limit=True) if has_limit else Claim(*row) for row in claimed]
        return []

    def _looking(self, cursor: Place) -> db.Statement:
        return db.Statement(statements.QUEUES, self._identity | {"at": cursor[0], "id": cursor[1]})

    def _claiming(self, queue: tuple[int, int], place: Place, *, in_batches: bool = True) -> db.Statement:
        search = {"group": queue[0], "priority": queue[1], "at": place[0], "id": place[1], "until": None}
        sizes = self.sizes.as_json() if in_batches else "{}"
        return db.Statement(statements.CLAIM, self._identity | search | {"batch_sizes": sizes})


def mark_started(claim: Claim) -> None:
    """Move the run and the job to Executing, after a claim that could not because the job was locked."""
    db.query(statements.MARK_STARTED, job=claim.job_id)


def put_back(unbegun: Sequence[Claim]) -> list[Claim]:
    """Make the tasks Ready again, as if they had never been claimed.

    Returns the claims that could not be put back, because their tasks were canceled or aborted meanwhile.
    """
    if not unbegun:
        return []
    with transaction.atomic():
        db.prefer_indexes()
        returned = {task_id for (task_id,) in db.query(_PUT_BACK, ids=db.id_array(claim.id for claim in unbegun))}
        wake(Topic.TASKS)
    return [claim for claim in unbegun if claim.id not in returned]


def _has_room(group_id: int) -> bool:
    """Return whether the group is below its limit, and hold a lock until the claim commits.

    The running tasks are counted each time, because a stored counter could leak. All groups share one lock, so two such
    locks can never be taken in the wrong order.
    """
    db.lock("batchjobs", "limited groups")
    return bool(db.query(_HAS_ROOM, group_id=group_id)[0][0])
