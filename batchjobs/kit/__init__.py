"""Database, text, command and admin helpers that know nothing of jobs."""
