"""A throwaway private database, with durability on, for a benchmark and the processes that it starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import django
from django.core.management import call_command

from batchproject.private_db import PrivateDatabase


@contextmanager
def throwaway_database() -> Iterator[PrivateDatabase]:
    """Sets Django up. Import models inside the block."""
    with TemporaryDirectory(prefix="batchjobs-bench-") as home:
        database = PrivateDatabase(Path(home).resolve())
        os.environ.update(BATCH_HOME=home, DATABASE_URL=database.url(), DJANGO_SETTINGS_MODULE="benchmarks.settings")
        database.start()
        try:
            database.create_database("batchjobs")
            django.setup()
            call_command("migrate", run_syncdb=True, verbosity=0)
            yield database
        finally:
            database.stop("immediate")
