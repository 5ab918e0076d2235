"""Projects that are set up otherwise than the bundled one."""

import sys
from urllib.request import Request, urlopen

import pytest
import xlsxwriter

from batchjobs.checks import check_middleware
from batchjobs.models import BatchServer, ProjectApp
from staging.ledger.models import StagedInvoice, VendorTransaction
from staging.testing import stage_file
from tests.builders import job_of
from tests.processes import finished, manage


def test_the_web_process_and_commands_may_pool_their_connections(servers, vendor, file):
    address = servers.serve(POOL="1")
    for path in ("healthz", "metrics") * 3:
        assert urlopen(Request(f"{address}/{path}", headers={"Authorization": "Bearer for-the-tests"})).status == 200
    assert finished(job_of("shop.mark")).status == "ended"
    assert manage("staging_import", "vendor-invoices", file("V1,1,2026-03-02,1.00,EUR"), POOL="1").returncode == 0
    assert manage("staging_post", "vendor-invoices", "--wait", POOL="1").returncode == 0
    assert (VendorTransaction.objects.count(), "Traceback" in servers.log.read_text()) == (1, False)


@pytest.mark.slow(once=True)
def test_a_server_that_lacks_the_databases_apps_refuses_to_start(transactional_db):
    assert manage("migrate").returncode == 0
    assert ProjectApp.objects.filter(label="shop").exists()
    done = manage("batch_server", "--burst", DJANGO_SETTINGS_MODULE="batchproject.settings")
    assert (done.returncode, "shop" in done.stderr, BatchServer.objects.exists()) == (1, True, False)


def test_the_deploy_check_names_middleware_that_is_missing_or_too_late(settings):
    assert check_middleware() == []
    theirs = [name for name in settings.MIDDLEWARE if not name.startswith("batchjobs.")]
    settings.MIDDLEWARE = [*theirs, "batchjobs.middleware.DatabaseOutages"]
    assert [found.hint.split()[1].rpartition(".")[2] for found in check_middleware()] == [
        "DatabaseOutages",
        "PopupAlerts",
    ]


def test_the_bundled_project_takes_its_admins_from_the_environment():
    said = manage("diffsettings", ADMINS="ops@example.com").stdout
    assert "ops@example.com" in next(line for line in said.splitlines() if line.startswith("ADMINS"))


@pytest.mark.django_db
def test_a_workbook_is_read_where_the_executable_is_a_web_server(vendor, monkeypatch, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "invoices.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["vendor", "invoice_number", "invoice_date", "amount", "currency"])
        sheet.write_row(1, 0, ["V1", "A1", "2026-03-02", 10, "EUR"])
    monkeypatch.setattr(sys, "executable", "/bin/false")
    stage_file("vendor-invoices", path)
    assert StagedInvoice.objects.get().amount == 10
