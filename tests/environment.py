"""Loaded before pytest-django reads any settings, so that the tests can never reach a real database.

Each test process gets a PostgreSQL server of its own, so a test may restart it.
"""

import os
import shutil
import tempfile
from pathlib import Path

from batchproject.private_db import PrivateDatabase

HOME = Path(tempfile.mkdtemp(prefix="batchjobs-tests-")).resolve()
DATABASE = PrivateDatabase(HOME)
os.environ.update(BATCH_HOME=str(HOME), DATABASE_URL=DATABASE.url(), DJANGO_SETTINGS_MODULE="tests.settings")
_OF_THE_USER = "TIME_ZONE LANGUAGE_CODE STAGING_CURRENCY HTTPS DEBUG ALLOWED_HOSTS EMAIL_URL ADMINS LOG_LEVEL"
for name in _OF_THE_USER.split():
    os.environ.pop(name, None)
os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of processes would compile the project anew


def pytest_unconfigure():
    DATABASE.stop("immediate")
    shutil.rmtree(HOME)
