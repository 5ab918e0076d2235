"""Enqueued jobs: the jobs of one task that `task.enqueue` makes."""
