"""Turning a crontab into named jobs, for a programmer to review."""
