"""Each test process gets a PostgreSQL server of its own, so a test may restart it."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from batchproject.private_db import PrivateDatabase

HOME = Path(tempfile.mkdtemp(prefix="batchjobs-tests-")).resolve()
DATABASE = PrivateDatabase(HOME)
os.environ.update(BATCH_HOME=str(HOME), DATABASE_URL=DATABASE.url(), DJANGO_SETTINGS_MODULE="tests.settings")
for name in ("TIME_ZONE", "STAGING_CURRENCY", "HTTPS", "DEBUG", "ALLOWED_HOSTS", "EMAIL_URL"):
    os.environ.pop(name, None)

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_configure():
    import django

    django.setup()


def pytest_unconfigure():
    DATABASE.stop("immediate")
    shutil.rmtree(HOME)


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    from django.core.management import call_command

    DATABASE.start()
    DATABASE.create_database("batchjobs")
    with django_db_blocker.unblock():
        call_command("migrate", run_syncdb=True, verbosity=0)


@pytest.fixture
def database():
    return DATABASE


@pytest.fixture
def servers(transactional_db, tmp_path):
    from tests.processes import Servers

    running = Servers(tmp_path)
    yield running
    running.close()
