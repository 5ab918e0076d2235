"""The connections of a batch server's processes: their settings, waiting for the first, and refusing a pooler."""

import re
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from django.core.exceptions import ValidationError
from django.db import OperationalError, connection, connections
from django.db.backends.signals import connection_created

from batchjobs.engine.connections import sessions
from batchjobs.kit import db

_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,  # keepalives are sent only while no data is in flight
    "target_session_attrs": "read-write",
}
# Waiting does not cure these failures to connect. They are known by their text, since they have no SQLSTATE.
_NO_USE_WAITING = re.compile("does not exist|authentication failed|no pg_hba.conf entry|no password supplied")


def prepare_connections(application_name: str) -> None:
    """Make this process's connections lasting, able to prepare statements, and quick to notice a dead network."""
    connection.close()
    leave_pools()
    connection.settings_dict.update(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=False)
    ours = {"application_name": application_name, "prepare_threshold": 5}
    connection.settings_dict["OPTIONS"] = _DEFAULTS | connection.settings_dict["OPTIONS"] | ours
    connection_created.connect(_adopt)


def leave_pools() -> None:
    """A pool is for the web process. Workers keep state in their sessions, and forks would share its sockets."""
    for one in connections.all():
        if one.vendor == "postgresql" and one.settings_dict["OPTIONS"].get("pool"):
            one.close()
            one.close_pool()  # type: ignore[attr-defined]
            one.settings_dict["OPTIONS"] = one.settings_dict["OPTIONS"] | {"pool": False}


def _adopt(connection: Any, **kwargs: Any) -> None:
    if connection.alias == "default":
        with connection.wrap_database_errors:
            sessions.adopt(connection.connection)


def wait_for_database(should_stop: Callable[[], bool] = lambda: False) -> None:
    while True:
        try:
            connection.ensure_connection()
        except OperationalError as error:
            if should_stop() or _NO_USE_WAITING.search(str(error)):
                raise
            db.outage.begins(error)
            time.sleep(1)
        else:
            db.outage.ends()
            return


def refuse_transaction_pooling() -> None:
    """Raise ValidationError behind a pooler in transaction mode, where LISTEN hears no notifications."""
    if db.is_direct():
        return
    with connection.wrap_database_errors, closing(sessions.connect()) as listener, closing(sessions.connect()) as other:
        listener.execute("LISTEN batchjobs_probe")
        other.execute("NOTIFY batchjobs_probe")
        heard = list(listener.notifies(timeout=2, stop_after=1))
    if not heard:
        raise ValidationError(
            "A batch server cannot run behind a pooler in transaction mode. Connect it directly, or in session mode."
        )
