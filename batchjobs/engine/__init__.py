"""The engine turns due jobs into runs, and carries each task of a run to its end.

A task passes through the subpackages in this order:

1. `starting` finds a job that is due and opens its run, which holds a copy of each of the job's tasks. A task that
   depends on no other is Ready at once.
2. `claiming` lets a worker choose a Ready task, mark it Executing and record a new attempt.
3. `attempts` calls the task's function and records how the attempt ended. A task that is to be tried again becomes
   Ready, and returns to step 2.
4. `lifecycle` works out what follows from a finished task: its dependants become Ready (step 2) or are ruled out, and
   the run ends with its last task. It also has the code that opens, cancels and resumes a run.

Ended means that a task succeeded, and finished means that it has any final status. A family is a task with all the
tasks that were added under it at run time. It closes when all of them have finished.

Three parts stand beside that path. `recovery` takes tasks away from workers that have died or have taken too long.
`connections` opens and watches the database connections of servers and workers. `hooks` is where other apps join in.
The loops that call the engine are in `batchjobs.server`.

To avoid deadlocks, locks are taken in one order: a running task's row, its job's row, waiting tasks, the rows of
triggers, and last the lock shared by all groups that have a limit. A transaction that holds a job's row never waits for
the row of a ready or running task, but skips it. Only the recovery of a batch does, once it has ended the sessions of
the worker that held them.

Starting, claiming and completing use prepared SQL. Statuses are spelled out in it, because a parameter would keep a
prepared plan off the partial indexes. `batchjobs.kit.db.planner` explains the marks `/* hide from index */` and
`/* do not flatten */`.
"""
