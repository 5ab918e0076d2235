"""Looking into a worker's database sessions, and ending them.

A session is known by its worker's token and by its database. A restored copy of the database has the same tokens as the
original, whose sessions it must leave alone.
"""

import logging

from django.db import DatabaseError

from batchjobs.kit import db

logger = logging.getLogger("batchjobs")

_END_ALL = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = :token AND datname = current_database()
"""
_END_STUCK = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = :token AND datname = current_database()
  AND state = 'active' AND query_start < clock_timestamp() - interval '1 s'
"""
_WAITING_FOR_A_LOCK = """
SELECT FROM pg_stat_activity
WHERE application_name = :token AND datname = current_database() AND wait_event_type = 'Lock'
"""


def end_sessions(token: str) -> None:
    """End the worker's sessions, whose row locks would otherwise block the next attempt."""
    _finds_any(_END_ALL, token)


def end_stuck_sessions(token: str) -> bool:
    """End the worker's sessions whose statement has taken over a second, and return whether there were any."""
    return _finds_any(_END_STUCK, token)


def waits_for_a_lock(token: str) -> bool:
    return _finds_any(_WAITING_FOR_A_LOCK, token)


def _finds_any(statement: str, token: str) -> bool:
    try:
        with db.as_login_role():
            return bool(db.query(statement, token=token))
    except DatabaseError as error:
        if not db.has_state(error, db.NOT_PERMITTED):
            raise
        # Recovery goes on all the same. The session's attempt can no longer commit, and its locks end with it.
        logger.warning("Cannot end the sessions of a worker that logged in as another role: %s", error)
        return False
