"""System checks: each names a wrong setting and its fix."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.apps import apps
from django.conf import settings
from django.contrib.postgres.aggregates import ArrayAgg
from django.core import checks
from django.core.exceptions import ValidationError
from django.db import DatabaseError, connection, router, transaction
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.utils.module_loading import import_string

from batchjobs.alerts import sending, webhooks
from batchjobs.conf import DEFAULTS, setting
from batchjobs.kit import db
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import counted
from batchjobs.models import FINISHED, BatchJob, BatchTask
from batchjobs.tasks import registry

_LEAST = {
    "THREADS": 1,
    "LEASE_SECONDS": 2,
    "GRACE_SECONDS": 0,
    "POLL_SECONDS": 0.1,
    "RETRY_SECONDS": 0,
    "WORKER_MEMORY_MB": 0,
    "MAX_ATTACHMENT_MB": 0,
}
_READ_COMMITTED = 2
MOST_CHECKED = 1000  # different sets of a task and its parameters


@checks.register("batchjobs")
def check_settings(**kwargs: Any) -> list[checks.CheckMessage]:
    return [
        checks.Error(problem, hint=fix, id=f"batchjobs.E{number:03}")
        for number, is_wrong, problem, fix in _faults()
        if is_wrong
    ]


@checks.register(checks.Tags.templates)
def check_templates(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        get_template("batchjobs/page.html")
    except TemplateDoesNotExist:
        checkout = Path(__file__).resolve().parent.parent / "templates"
        fix = f"Add '{checkout}' to TEMPLATES[0]['DIRS']." if checkout.is_dir() else "Set TEMPLATES[0]['APP_DIRS']."
        return [checks.Warning("The admin pages of Batchjobs cannot be found.", hint=fix, id="batchjobs.W001")]
    return []


@checks.register(checks.Tags.database)
def check_database(databases: Sequence[str] | None = None, **kwargs: Any) -> list[checks.CheckMessage]:
    """Run by `migrate`, and by `check --database default`."""
    if "default" not in (databases or ()) or connection.vendor != "postgresql":
        return []
    found: list[checks.CheckMessage] = []
    with suppress(DatabaseError), transaction.atomic():  # the tables may be about to be made
        if (level := db.fetch("SHOW transaction_isolation")[0][0]) != "read committed":
            fix = "Set DATABASES['default']['OPTIONS']['isolation_level'] = psycopg.IsolationLevel.READ_COMMITTED."
            problem = f"The database's default isolation is {level}. Pages and commands need read committed."
            found.append(checks.Warning(problem, hint=fix, id="batchjobs.W003"))
        fix = "Give the task its old name= and parameters back, or edit the job."
        found += (checks.Warning(problem, hint=fix, id="batchjobs.W002") for problem in _broken_jobs())
    return found


def _broken_jobs() -> Iterator[str]:
    """Those that are still to run, and that this code could not run."""
    ahead = BatchTask.objects.exclude(job__status__in=FINISHED, job__on_request=False).values_list("name", "params")
    for name, params, jobs in ahead.annotate(jobs=ArrayAgg("job_id", distinct=True)).order_by("name")[:MOST_CHECKED]:
        try:
            with transaction.atomic():
                registry.lookup(name).store(params)
        except ValidationError as refusal:
            captions = BatchJob.objects.filter(pk__in=jobs[:5]).values_list("caption", "pk")
            named = ", ".join(f"“{caption}” (job {pk})" for caption, pk in captions)
            yield f"{counted(len(jobs), 'stored job')} would fail at the task {name}: {named}. {message_of(refusal)}"


def _faults() -> Iterator[tuple[int, object, str, str]]:
    options = connection.settings_dict["OPTIONS"]
    yield (
        1,
        connection.vendor != "postgresql",
        f"The default database is {connection.display_name}, and Batchjobs needs PostgreSQL 14 or later.",
        "Set DATABASES['default']['ENGINE'] to 'django.db.backends.postgresql'.",
    )
    yield (
        2,
        options.get("pool"),
        "The default database uses a connection pool, which forked workers would share.",
        "Remove 'pool' from DATABASES['default']['OPTIONS']. CONN_MAX_AGE or PgBouncer can serve the web process.",
    )
    yield 3, not apps.is_installed("django_q"), "django_q is not installed.", "Add 'django_q' to INSTALLED_APPS."
    yield 4, not settings.USE_TZ, "Batchjobs needs times with zones.", "Set USE_TZ = True."
    yield (
        5,
        options.get("isolation_level", _READ_COMMITTED) != _READ_COMMITTED,
        "The default database is not at READ COMMITTED, on which claims and limits rest.",
        "Remove 'isolation_level' from DATABASES['default']['OPTIONS'].",
    )
    yield (
        6,
        router.db_for_write(BatchJob) != "default" or router.db_for_read(BatchJob) != "default",
        "A database router sends jobs away from the default database, where tasks commit their work.",
        "Let DATABASE_ROUTERS answer 'default' for batchjobs and the apps that build on it.",
    )
    for name in getattr(settings, "BATCHJOBS", {}):
        yield 7, name not in DEFAULTS, f"BATCHJOBS has no setting {name}.", f"It knows {', '.join(DEFAULTS)}."
    for name, options in setting("WEBHOOKS").items():
        fix = _fix_for_receiver(name, options)
        yield 9, fix, f"The webhook receiver {name} is not set up rightly.", fix
    fix = "Set it to the dotted path of a function that takes a user, and returns their companies or None."
    yield 10, setting("SCOPES") and not _is_function(setting("SCOPES")), "BATCHJOBS['SCOPES'] cannot be called.", fix
    for name, least in _LEAST.items():
        is_wrong = not isinstance(setting(name), int | float) or setting(name) < least
        yield 8, is_wrong, f"BATCHJOBS['{name}'] is {setting(name)!r}.", f"Set it to a number of {least} or more."


def _is_function(path: object) -> bool:
    with suppress(ImportError):
        return isinstance(path, str) and callable(import_string(path))
    return False


def _fix_for_receiver(name: str, options: Any) -> str:
    """Nothing if it is right. It never quotes the address or the secret."""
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
    if (receiver.secret or receiver.format == "json") and not _is_secret(receiver.secret):
        return "Its secret is whsec_ and then random bytes in base64, such as `openssl rand -base64 32` prints."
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


def _is_secret(secret: object) -> bool:
    with suppress(ValueError):
        return isinstance(secret, str) and bool(sending.key_of(secret))
    return False
