"""Waking the workers when a transaction commits."""

from enum import StrEnum

from batchjobs.kit import db

CHANNEL = "batchjobs"


class Topic(StrEnum):
    JOBS = "jobs"
    TASKS = "tasks"
    SOURCES = "sources"
    CONTROL = "control"


def wake(topic: Topic) -> None:
    db.query("SELECT pg_notify(:channel, :topic)", channel=CHANNEL, topic=topic.value)
