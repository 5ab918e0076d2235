import pytest
from django.core import checks
from django.db import connection

from tests.builders import command
from tests.processes import ROOT, manage

pytestmark = pytest.mark.slow


@pytest.mark.django_db
def test_no_migration_is_missing():
    assert "No changes detected" in command(
        "makemigrations", "--check", "--dry-run", "batchjobs", "staging", "staging_ledger"
    )


def test_settings_from_the_environment_pass_the_deployment_check():
    done = manage(
        "check", "--deploy", "--fail-level", "WARNING", HTTPS="1", DJANGO_SETTINGS_MODULE="batchproject.settings"
    )
    assert done.returncode == 0, done.stderr


def test_checks_name_each_wrong_setting_with_its_fix(settings, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {"isolation_level": 4})
    monkeypatch.setattr(type(connection._connections["default"]), "vendor", "sqlite")
    settings.BATCHJOBS, settings.STAGING = {"THREDS": 1, "LEASE_SECONDS": 0}, {"CURRENCY": "Euro"}
    settings.INSTALLED_APPS = [app for app in settings.INSTALLED_APPS if app not in ("django_q", "ninja")]
    found = {message.id: message.hint for message in checks.run_checks(tags=["batchjobs"])}
    assert set(found) == {*(f"batchjobs.E00{n}" for n in (1, 3, 5, 7, 8)), "staging.E002", "staging.W001"}
    assert all(found.values())


def test_a_check_says_where_the_templates_of_a_checkout_are(settings):
    assert not checks.run_checks(tags=["templates"])
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": []}]
    [warning] = checks.run_checks(tags=["templates"])
    assert str(ROOT / "templates") in warning.hint


@pytest.mark.parametrize(("name", "said"), [("absent", "does not exist"), ("postgres", "Run the command migrate")])
def test_a_database_that_is_missing_or_not_migrated_is_one_message(django_db_setup, database, name, said):
    done = manage("staging_report", "vendors", DATABASE_URL=database.url(name))
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (1, True, False)
