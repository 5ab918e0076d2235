"""Refusing to change our tables under a live batch server, with which the migrations would deadlock halfway."""

from collections.abc import Sequence
from typing import Any

from django.core.management.base import CommandError
from django.db import DEFAULT_DB_ALIAS

from batchjobs.conf import setting
from batchjobs.engine import hooks
from batchjobs.kit import db

# This is not an ORM query, because the table may be older than its model.
_LIVE_SERVERS = """
SELECT name, host FROM batchjobs_batchserver
WHERE NOT stopped AND last_seen > clock_timestamp() - make_interval(secs => :lease) ORDER BY name
"""


def refuse_under_live_servers(plan: Sequence[Any] | None = None, using: str = "", **kwargs: Any) -> None:
    """Receives `pre_migrate`, which Django sends before it changes anything."""
    if using != DEFAULT_DB_ALIAS or not any(migration.app_label in hooks.app_labels for migration, _ in plan or ()):
        return
    if not db.fetch("SELECT to_regclass('batchjobs_batchserver')")[0][0]:
        return
    if live := db.fetch(_LIVE_SERVERS, lease=(lease := setting("LEASE_SECONDS"))):
        named = ", ".join(f"{name} on {host}" for name, host in live)
        raise CommandError(
            f"Nothing has been migrated, because these batch servers are running: {named}. Stop them first. "
            f"A server that was killed counts as running for {lease:g} s."
        )
