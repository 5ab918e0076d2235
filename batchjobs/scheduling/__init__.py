"""When a job runs.

`recurrence` is the date arithmetic of rules, and `stored` makes rules from their rows. A job stores only its next
occurrence. `requests` are the other reason to run, and `triggers` make requests when a run finishes. `timetable` turns
the next occurrence and the first request into the job's due time, and uses one of them up when a run opens. `serial`
lines up the jobs that share a serial key, and `wakeups` tells the workers that something is due.
"""
