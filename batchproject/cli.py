"""`manage.py` and `batchjobs`: Django's command line, with the private database made ready first."""

import os
import sys
from argparse import ArgumentParser
from contextlib import nullcontext, redirect_stdout

import django
import psycopg
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command, execute_from_command_line, get_commands
from django.core.management.base import CommandError, handle_default_options
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from environ import Env
from filelock import FileLock, Timeout

from batchjobs.kit import db
from batchproject.home import batch_home
from batchproject.private_db import PrivateDatabase, PrivateDatabaseError

_NEED_NO_DATABASE = {
    *("help", "version", "--version", "private_db", "test", "translations", "check", "diffsettings"),
    *("startapp", "startproject", "collectstatic", "findstatic", "makemessages", "compilemessages", "sendtestemail"),
}
_LEAVE_UNMIGRATED = {"migrate", "makemigrations", "showmigrations", "sqlmigrate", "dbshell"}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "batchproject.settings")
    try:
        _run(sys.argv[1] if len(sys.argv) > 1 and not {"-h", "--help"} & set(sys.argv) else "help")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would raise again
        sys.exit(141)
    except (PrivateDatabaseError, ImproperlyConfigured, DatabaseError, psycopg.OperationalError) as error:
        if "--traceback" in sys.argv:
            raise
        sys.exit(str(error) if isinstance(error, PrivateDatabaseError | ImproperlyConfigured) else db.explain(error))


def _run(command: str) -> None:
    _apply_settings_options()
    database = PrivateDatabase(batch_home())
    if command == "demo":
        _run_demo(database)
        return
    _check_database_url()
    if command in _NEED_NO_DATABASE or not getattr(settings, "PRIVATE_DATABASE", False) or not _exists(command):
        execute_from_command_line()
        return
    database.start()
    database.create_database(settings.DATABASES["default"]["NAME"])
    if command not in _LEAVE_UNMIGRATED:
        _migrate(database)
    with _migration_lock(database) if command == "migrate" else nullcontext():
        execute_from_command_line()


def _check_database_url() -> None:
    try:
        if url := os.environ.get("DATABASE_URL"):
            Env.db_url_config(url, engine="postgresql")
    except ValueError:  # whose text may quote the password
        raise ImproperlyConfigured("DATABASE_URL must look like postgresql://USER@HOST:PORT/NAME.") from None


def _apply_settings_options() -> None:
    """Django reads these too late for us."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings", nargs="?")
    parser.add_argument("--pythonpath", nargs="?")
    handle_default_options(parser.parse_known_args(sys.argv[2:])[0])


def _exists(command: str) -> bool:
    """A mistyped command should not install and start a server."""
    django.setup()
    return command in get_commands()


def _run_demo(database: PrivateDatabase) -> None:
    """Always in the private server, and afresh, so that it can never touch real data. It sends no mail."""
    os.environ.update(DATABASE_URL=database.url("demo"), EMAIL_URL="dummymail://")
    chosen = settings.DATABASES["default"]
    host = chosen.get("HOST") or chosen.get("OPTIONS", {}).get("host")
    if chosen.get("NAME") != "demo" or host != str(database.socket_folder):
        raise ImproperlyConfigured("The demo needs settings that take their database from DATABASE_URL.")
    database.start()
    try:
        held = FileLock(database.home / "demo.lock").acquire(blocking=False)
    except Timeout:
        raise PrivateDatabaseError("Another demo is running. Stop it first.") from None
    with held:
        database.drop_database("demo")
        database.create_database("demo")
        django.setup()
        _migrate(database)
        execute_from_command_line()


def _migration_lock(database: PrivateDatabase) -> FileLock:
    return FileLock(database.home / "migrate.lock")


def _migrate(database: PrivateDatabase) -> None:
    # Permissions are made after the last migration is recorded, so the plan alone would miss an interruption there.
    unfinished = database.home / f"migrating-{connection.settings_dict['NAME']}"
    with _migration_lock(database), redirect_stdout(sys.stderr):
        executor = MigrationExecutor(connection)
        if unfinished.exists() or executor.migration_plan(executor.loader.graph.leaf_nodes()):
            unfinished.touch()
            try:
                call_command("migrate", verbosity=0, interactive=False)
            except CommandError as error:
                raise PrivateDatabaseError(f"Cannot migrate the private database: {error}") from error
            unfinished.unlink()
