"""When a job runs: its recurrence, its active period and requests to run it now."""
