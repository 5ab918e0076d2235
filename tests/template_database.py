"""A migrated database that is kept between test runs, because copying one is far quicker than migrating."""

import os
import shutil
import subprocess
from hashlib import blake2b
from pathlib import Path

import django
from django.core.management import call_command
from django.db import connection
from filelock import FileLock

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".database_cache"
# These decide what `migrate` makes: the tables, the permissions and the roles.
SOURCES = (
    "migrations/*.py",
    "models.py",
    "models/*.py",
    "roles.py",
    "wiring.py",
    "apps.py",
    "settings.py",
    "template_database.py",
)
MOST_KEPT = 3


def start_migrated(database):
    CACHE.mkdir(exist_ok=True)
    template = CACHE / _fingerprint()
    with FileLock(CACHE / "lock"):
        if template.exists():
            _copy(template, database.data)
        else:
            _migrate(database)
            _keep(database, template)
    database.start()


def _fingerprint():
    digest = blake2b(repr((django.__version__, os.environ.get("BATCH_POSTGRES"), os.geteuid())).encode(), digest_size=8)
    for package in ("batchjobs", "batchproject", "staging", "tests"):
        for path in sorted({path for pattern in SOURCES for path in (ROOT / package).rglob(pattern)}):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _migrate(database):
    database.start()
    with database.connect() as link:
        link.execute("ALTER SYSTEM SET fsync = off")  # The tests crash PostgreSQL, but not the machine.
        link.execute("ALTER SYSTEM SET jit = off")  # Compiling a statement takes longer than any test's data.
        link.execute("SELECT pg_reload_conf()")
    database.create_database("batchjobs")
    call_command("migrate", run_syncdb=True, verbosity=0)
    connection.close()
    database.stop()


def _keep(database, template):
    older = sorted((path for path in CACHE.iterdir() if path.is_dir()), key=lambda path: path.stat().st_mtime)
    for path in older[: 1 - MOST_KEPT]:
        shutil.rmtree(path)
    unfinished = CACHE / "unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    _copy(database.data, unfinished)
    unfinished.rename(template)


def _copy(source, target):
    """Python's own copy would not keep the owner, which is another account if the tests run as root."""
    subprocess.run(["cp", "-Rp", source, target], check=True)
