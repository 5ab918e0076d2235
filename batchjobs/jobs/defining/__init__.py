"""Writing a job's definition, from code or from the admin."""
