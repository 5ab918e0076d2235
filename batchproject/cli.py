"""`manage.py` and `batchjobs`: Django's command line, with the private database made ready first."""

import os
import sys

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command, execute_from_command_line
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock, Timeout
from psycopg import OperationalError
from psycopg.errors import UndefinedTable

from batchproject.home import batch_home
from batchproject.private_db import PrivateDatabase, PrivateDatabaseError

_NEED_NO_DATABASE = {
    "help",
    "version",
    "--version",
    "private_db",
    "test",
    "check",
    "startapp",
    "diffsettings",
    "collectstatic",
}
_MIGRATE_THEMSELVES = {"migrate", "makemigrations", "showmigrations", "sqlmigrate", "dbshell"}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "batchproject.settings")
    try:
        _run(sys.argv[1] if len(sys.argv) > 1 and not {"-h", "--help"} & set(sys.argv) else "help")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would raise again
        sys.exit(141)
    except (PrivateDatabaseError, ImproperlyConfigured, DatabaseError, OperationalError) as error:
        if "--traceback" in sys.argv:
            raise
        hint = " Run the command migrate." if isinstance(error.__cause__, UndefinedTable) else ""
        sys.exit(f"{str(error).splitlines()[0]}.{hint}" if hint else f"{type(error).__name__}: {error}")


def _run(command: str) -> None:
    for index, argument in enumerate(sys.argv):  # Django reads this option too late for us
        if argument.startswith("--settings"):
            os.environ["DJANGO_SETTINGS_MODULE"] = argument.partition("=")[2] or "".join(
                sys.argv[index + 1 : index + 2]
            )
    database = PrivateDatabase(batch_home())
    if command == "demo":
        _run_demo(database)
        return
    if command not in _NEED_NO_DATABASE and getattr(settings, "PRIVATE_DATABASE", False):
        database.start()
        database.create_database(settings.DATABASES["default"]["NAME"])
        if command not in _MIGRATE_THEMSELVES:
            _migrate(database)
    execute_from_command_line()


def _run_demo(database: PrivateDatabase) -> None:
    """Always in the private server, and afresh, so that it can never touch real data."""
    database.start()
    try:
        with FileLock(database.home / "demo.lock", blocking=False):
            database.drop_database("demo")
            database.create_database("demo")
            os.environ["DATABASE_URL"] = database.url("demo")
            if settings.DATABASES["default"]["NAME"] != "demo":
                raise ImproperlyConfigured("The demo needs settings that take their database from DATABASE_URL.")
            _migrate(database)
            execute_from_command_line()
    except Timeout:
        raise PrivateDatabaseError("Another demo is running. Stop it first.") from None


def _migrate(database: PrivateDatabase) -> None:
    django.setup()
    with FileLock(database.home / "migrate.lock"):
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)
