"""Projects that are set up otherwise than the bundled one."""

from urllib.request import Request, urlopen

import pytest

from batchjobs.models import BatchServer, ProjectApp
from staging.ledger.models import VendorTransaction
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
