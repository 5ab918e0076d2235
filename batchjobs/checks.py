"""System checks: each names a wrong setting and its fix."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.db import DatabaseError, connection, router, transaction
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.utils.module_loading import import_string

from batchjobs.alerts import webhooks
from batchjobs.conf import DEFAULTS, setting
from batchjobs.jobs.defining import triggers
from batchjobs.jobs.defining.soundness import broken_jobs
from batchjobs.jobs.sending.destinations import fix_for_destination
from batchjobs.kit import db
from batchjobs.models import BatchJob

_MINIMUMS = {
    "THREADS": 1,
    "LEASE_SECONDS": 2,
    "GRACE_SECONDS": 0,
    "POLL_SECONDS": 0.1,
    "RETRY_SECONDS": 0,
    "WORKER_MEMORY_MB": 0,
    "MAX_ATTACHMENT_MB": 0,
}
_READ_COMMITTED = 2
_SHORTEST_KEY_BYTES = 24
_OUTAGES, _POP_UPS = "batchjobs.middleware.DatabaseOutages", "batchjobs.middleware.PopupAlerts"
_SESSIONS = "django.contrib.sessions.middleware.SessionMiddleware"


@checks.register("batchjobs")
def check_settings(**kwargs: Any) -> list[checks.CheckMessage]:
    return [*_django_setting_errors(), *_batchjobs_setting_errors()]


@checks.register(checks.Tags.templates)
def check_templates(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        get_template("batchjobs/page.html")
    except TemplateDoesNotExist:
        checkout = Path(__file__).resolve().parent.parent / "templates"
        fix = f"Add '{checkout}' to TEMPLATES[0]['DIRS']." if checkout.is_dir() else "Set TEMPLATES[0]['APP_DIRS']."
        return [checks.Warning("The admin pages of Batchjobs cannot be found.", hint=fix, id="batchjobs.W001")]
    return []


@checks.register("batchjobs", deploy=True)
def check_middleware(**kwargs: Any) -> list[checks.CheckMessage]:
    listed, fixes = list(settings.MIDDLEWARE), []
    if _OUTAGES not in (listed[: listed.index(_SESSIONS)] if _SESSIONS in listed else listed):
        fixes.append(
            ("A database outage will show as server errors.", f"Put {_OUTAGES} before the session middleware.")
        )
    if _POP_UPS not in listed:
        fixes.append(("No alert will pop up.", f"Add {_POP_UPS} to the end of MIDDLEWARE."))
    return [checks.Warning(problem, hint=fix, id="batchjobs.W005") for problem, fix in fixes]


@checks.register(checks.Tags.database)
def check_database(databases: Sequence[str] | None = None, **kwargs: Any) -> list[checks.CheckMessage]:
    """Check the isolation level and the stored jobs. `migrate` and `check --database default` run this check."""
    if "default" not in (databases or ()) or connection.vendor != "postgresql":
        return []
    found: list[checks.CheckMessage] = []
    # Database errors are ignored, because `migrate` may be about to create the tables.
    with suppress(DatabaseError), transaction.atomic():
        if (level := db.fetch("SHOW transaction_isolation")[0][0]) != "read committed":
            fix = "Set DATABASES['default']['OPTIONS']['isolation_level'] = psycopg.IsolationLevel.READ_COMMITTED."
            problem = f"The database's default isolation is {level}. Pages and commands need read committed."
            found.append(checks.Warning(problem, hint=fix, id="batchjobs.W003"))
        fix = "Put the task's old name in former_names, give it its parameters back, or edit the job."
        found += (checks.Warning(problem, hint=fix, id="batchjobs.W002") for problem in broken_jobs())
        doubts = triggers.ambiguities(BatchJob.set_up())
        found += (checks.Warning(f"“{job}”: {why}", id="batchjobs.W004") for job, why in doubts)
    return found


def _django_setting_errors() -> Iterator[checks.Error]:
    options = connection.settings_dict["OPTIONS"]
    if connection.vendor != "postgresql":
        yield checks.Error(
            f"The default database is {connection.display_name}, and Batchjobs needs PostgreSQL 14 or later.",
            hint="Set DATABASES['default']['ENGINE'] to 'django.db.backends.postgresql'.",
            id="batchjobs.E001",
        )
    if not apps.is_installed("django_q"):
        yield checks.Error("django_q is not installed.", hint="Add 'django_q' to INSTALLED_APPS.", id="batchjobs.E003")
    if not settings.USE_TZ:
        yield checks.Error("Batchjobs needs times with zones.", hint="Set USE_TZ = True.", id="batchjobs.E004")
    if options.get("isolation_level", _READ_COMMITTED) != _READ_COMMITTED:
        yield checks.Error(
            "The default database is not at READ COMMITTED, on which claims and limits rest.",
            hint="Remove 'isolation_level' from DATABASES['default']['OPTIONS'].",
            id="batchjobs.E005",
        )
    if router.db_for_write(BatchJob) != "default" or router.db_for_read(BatchJob) != "default":
        yield checks.Error(
            "A database router sends jobs away from the default database, where tasks commit their work.",
            hint="Let DATABASE_ROUTERS answer 'default' for batchjobs and the apps that build on it.",
            id="batchjobs.E006",
        )


def _batchjobs_setting_errors() -> Iterator[checks.Error]:
    for name in getattr(settings, "BATCHJOBS", {}):
        if name not in DEFAULTS:
            yield checks.Error(
                f"BATCHJOBS has no setting {name}.", hint=f"It knows {', '.join(DEFAULTS)}.", id="batchjobs.E007"
            )
    for name, options in setting("WEBHOOKS").items():
        if fix := _fix_for_receiver(name, options):
            yield checks.Error(f"The webhook receiver {name} is not set up rightly.", hint=fix, id="batchjobs.E009")
    for name, options in setting("DESTINATIONS").items():
        if fix := fix_for_destination(name, options):
            yield checks.Error(f"The destination {name} is not set up rightly.", hint=fix, id="batchjobs.E013")
    if setting("SCOPES") and not _is_function(setting("SCOPES")):
        yield checks.Error(
            "BATCHJOBS['SCOPES'] cannot be called.",
            hint="Set it to the dotted path of a function that takes a user, and returns their companies or None.",
            id="batchjobs.E010",
        )
    if not (isinstance(setting("DAY_STARTS"), str) and re.fullmatch(r"([01]\d|2[0-3]):[0-5]\d", setting("DAY_STARTS"))):
        problem = f"BATCHJOBS['DAY_STARTS'] is {setting('DAY_STARTS')!r}."
        yield checks.Error(problem, hint='Set it to a time such as "06:00".', id="batchjobs.E011")
    if setting("HEARTBEAT_URL") and not str(setting("HEARTBEAT_URL")).startswith(("http://", "https://")):
        problem = "BATCHJOBS['HEARTBEAT_URL'] is no web address."
        yield checks.Error(problem, hint="Let it begin with https://.", id="batchjobs.E012")
    for name, least in _MINIMUMS.items():
        if not isinstance(setting(name), int | float) or setting(name) < least:
            yield checks.Error(
                f"BATCHJOBS['{name}'] is {setting(name)!r}.",
                hint=f"Set it to a number of {least} or more.",
                id="batchjobs.E008",
            )


def _is_function(path: object) -> bool:
    with suppress(ImportError):
        return isinstance(path, str) and callable(import_string(path))
    return False


def _fix_for_receiver(name: str, options: Any) -> str:
    """Return how to correct the receiver's settings, or an empty string. The text never quotes its url or secret."""
    try:
        receiver = webhooks.Receiver(name, **options)
    except TypeError:
        return f"Give it a dict with url and events. It may have: {', '.join(webhooks.OPTIONS)}."
    if not (isinstance(name, str) and 0 < len(name) <= 100):
        return "Give it a name of at most 100 characters."
    if not _is_plain_address(receiver.url):
        return "Its url must begin with https:// or http://, be ASCII with no spaces, and name no user."
    if not isinstance(receiver.events, list | tuple | set) or not set(receiver.events) <= set(webhooks.EVENTS):
        return f"Its events are a list of: {', '.join(webhooks.EVENTS)}."
    if not isinstance(receiver.jobs, list | tuple | set | None):
        return "Its jobs are a list of names."
    if receiver.format not in ("json", "slack"):
        return "Its format is json or slack."
    if not receiver.client and set(receiver.events) - set(webhooks.OWN_EVENTS):
        return "One of its events is about a client. Say which, with client."
    if (receiver.secret or receiver.format == "json") and not _has_good_secrets(receiver):
        return (
            "Its secret is whsec_ and then 24 or more random bytes in base64, as `openssl rand -base64 32` prints. "
            "During a rotation, give a list of two."
        )
    return ""


def _is_plain_address(url: object) -> bool:
    if not (isinstance(url, str) and url.isascii() and url.isprintable() and " " not in url):
        return False
    with suppress(ValueError):
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
        )
    return False


def _has_good_secrets(receiver: webhooks.Receiver) -> bool:
    with suppress(ValueError, TypeError, AttributeError):
        return bool(receiver.keys) and all(len(key) >= _SHORTEST_KEY_BYTES for key in receiver.keys)
    return False
