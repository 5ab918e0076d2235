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


def test_all_its_history_moves_to_the_audit_trail(host, database):
    counts = """SELECT (SELECT count(*) FROM batchjobs_jobevent), (SELECT count(*) FROM staging_import),
        (SELECT count(*) + count(decided_at) FROM staging_approval), (SELECT count(*) FROM staging_poster)"""
    # The row's amount was corrected from 1.00 to 2.00, and then to what it is now.
    corrections = """INSERT INTO staging_rowevent (kind, row_id, action, actor, changes)
        SELECT 'vendor-invoices', (SELECT min(id) FROM staging_ledger_stagedinvoice), 'corrected', 'ann', changes::jsonb
        FROM unnest(ARRAY['{"amount": ["1.00", "2.00"]}', '{"amount": ["2.00", "3.00"]}']) changes"""
    with database.connect("release_2") as link:
        link.execute((PROJECT / "dump.sql").read_bytes())
        link.execute("SET search_path = public")
        link.execute(corrections)
        before = dict(zip(["job", "import", "approval", "posting"], link.execute(counts).fetchone(), strict=True))
    host("migrate")
    with database.connect("release_2") as link:
        after = dict(link.execute("SELECT topic, count(*) FROM batchjobs_auditentry GROUP BY topic").fetchall())
        first = link.execute("SELECT amounts FROM batchjobs_auditentry WHERE changes -> 'amount' ->> 0 = '1.00'")
        assert list(first.fetchone()[0].values()) == ["2.00"]
    assert ({topic: after.get(topic, 0) for topic in before}, before["job"] > 0) == (before, True)
