"""How far a job has come, and what it waits for."""
