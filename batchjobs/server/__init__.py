"""The processes of a batch server: its django-q2 cluster, its workers and its housekeeping."""
