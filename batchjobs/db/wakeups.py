"""Waking the workers when a transaction commits."""

from enum import StrEnum

from batchjobs.db.statements import query

CHANNEL = "batchjobs"


class Topic(StrEnum):
    JOBS = "jobs"
    TASKS = "tasks"
    SOURCES = "sources"
    CONTROL = "control"


def notify(topic: Topic) -> None:
    query("SELECT pg_notify(%s, %s)", [CHANNEL, topic.value])
