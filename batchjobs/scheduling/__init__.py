"""When a job runs: its recurrence, its active period, requests and triggers."""
