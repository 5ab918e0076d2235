"""Who may do what to a job, and for whom its runs work."""
