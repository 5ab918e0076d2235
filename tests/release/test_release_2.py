"""Programs written against release 1.1 keep working, and its data opens."""

from pathlib import Path

import pytest

from tests.processes import manage

pytestmark = pytest.mark.slow
PROJECT = Path(__file__).parent / "v2"


@pytest.fixture
def host(database, tmp_path):
    """Runs a command of that project, on a database of its own."""
    database.start()
    database.drop_database("release_2")
    database.create_database("release_2")
    env = {"PYTHONPATH": str(PROJECT), "DJANGO_SETTINGS_MODULE": "host_settings", "INBOX": str(tmp_path)}

    def run(*arguments):
        done = manage(*arguments, **env, DATABASE_URL=database.url("release_2"))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def script(name):
    return "shell", "-v0", "-c", f"import runpy; runpy.run_path({str(PROJECT / name)!r})"


@pytest.mark.slow(once=True)
def test_a_program_written_against_it_runs(host):
    host("migrate", "--run-syncdb")
    assert host(*script("program.py")) == "All guarantees hold.\n"


def test_its_data_is_migrated_and_work_goes_on(host, database):
    with database.connect("release_2") as link:
        link.execute((PROJECT / "dump.sql").read_bytes())
    host("migrate")
    assert host(*script("carry_on.py")) == "All guarantees hold.\n"
