"""The two promises: programs written against a release keep working, and its data opens."""

from pathlib import Path

import pytest
from django.db.migrations.loader import MigrationLoader

from batchproject.private_db import PrivateDatabase
from tests.processes import manage

pytestmark = pytest.mark.slow
PROJECT = Path(__file__).parent / "v1"
HOST = {"PYTHONPATH": str(PROJECT), "DJANGO_SETTINGS_MODULE": "host_settings"}

# As release 1 stores them.
REVERSAL_AND_CORRECTION = """
INSERT INTO staging_ledger_vendortransaction
    (vendor_id, invoice_number, invoice_date, posting_date, amount, currency, description, reverses_id, reversed_by,
     holds_number)
SELECT vendor_id, invoice_number, invoice_date, posting_date, -amount, currency, 'Wrong', id, 'ann', false
FROM staging_ledger_vendortransaction;
INSERT INTO staging_rowevent (kind, row_id, action, actor, reason)
VALUES ('accounts', 2, 'corrected', 'ann', 'From upload.csv (import 6)')
"""


TWINS = """
INSERT INTO staging_ledger_vendor (account, name, blocked)
VALUES ('twin 1', 'M\u00fcller', false), ('twin 2', 'Mu\u0308ller', false);
INSERT INTO staging_ledger_vendortransaction (vendor_id, invoice_number, invoice_date, posting_date, amount, currency)
SELECT (SELECT min(id) FROM staging_ledger_vendor), number, '2026-03-02', '2026-03-02', 4242, 'EUR'
FROM unnest(ARRAY['00042', '42']) number
"""


def run(*arguments, **env):
    done = manage(*arguments, **HOST | env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_script(name, **env):
    return run("shell", "-v0", "-c", f"import runpy; runpy.run_path({str(PROJECT / name)!r})", **env)


def restore(database, name):
    database.start()
    database.create_database(name)
    with database.connect(name) as link:
        link.execute((PROJECT / "dump.sql").read_bytes())


@pytest.fixture
def private(tmp_path):
    database = PrivateDatabase(tmp_path / "home")
    yield database
    database.stop("immediate")


def test_a_program_written_against_it_runs(database):
    database.start()
    database.create_database("program")
    run("migrate", DATABASE_URL=database.url("program"))
    assert run_script("program.py", DATABASE_URL=database.url("program")) == "All guarantees hold.\n"


def test_its_data_is_migrated_and_work_goes_on(database):
    restore(database, "upgraded")
    run("migrate", DATABASE_URL=database.url("upgraded"))
    assert run_script("carry_on.py", DATABASE_URL=database.url("upgraded")) == "All guarantees hold.\n"


def test_the_next_command_migrates_its_private_database(private):
    restore(private, "batchjobs")
    assert "Nightly" in run("batch_status", 1, BATCH_HOME=str(private.home), DATABASE_URL="")
    with private.connect("batchjobs") as link:
        applied = set(link.execute("SELECT app, name FROM django_migrations"))
    assert applied >= set(MigrationLoader(None).graph.leaf_nodes())


def test_an_upgrade_gives_roles_their_new_permissions_and_tells_old_imports_what_became_of_them(database):
    restore(database, "roles")
    with database.connect("roles") as link:
        link.execute(REVERSAL_AND_CORRECTION)
        run("migrate", DATABASE_URL=database.url("roles"))
        granted = link.execute(
            "SELECT g.name FROM auth_group g JOIN auth_group_permissions ON group_id = g.id "
            "JOIN auth_permission p ON p.id = permission_id WHERE codename IN ('schedule_batchjob', 'clean_up_history')"
        )
        assert granted.fetchall() == [("Finance manager",)]
        assert link.execute("SELECT id FROM staging_import WHERE reversed").fetchall() == [(3,)]
        corrections = link.execute("SELECT export_id FROM batchjobs_auditentry WHERE action = 'corrected'")
        assert corrections.fetchall() == [(6,)]


def test_lookalikes_and_both_unicode_forms_that_are_stored_already_survive_an_upgrade(database):
    restore(database, "twins")
    with database.connect("twins") as link:
        link.execute(TWINS)
        run("migrate", DATABASE_URL=database.url("twins"))
        held = "SELECT invoice_number, holds_lookalikes FROM staging_ledger_vendortransaction WHERE amount = 4242"
        assert sorted(link.execute(held)) == [("00042", True), ("42", False)]
        keys = link.execute("SELECT name_key FROM staging_ledger_vendor WHERE account LIKE 'twin%'").fetchall()
        assert len(keys) == 2 and keys[0] == keys[1]
