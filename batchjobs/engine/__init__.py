"""Starting runs, and claiming, running and recovering their tasks: a file per duty.

Locks are taken in one order: a running task's row, then its job's row, then waiting tasks, then the lock of limited
groups. Whoever holds a job's row never waits for a ready or running task's, but skips it.

The dispatch path is prepared SQL. In it, `column + 0` and `column || ''` keep the planner off that column's index.
Statuses are spelled out, because a parameter would keep a prepared plan off the partial indexes.
"""
