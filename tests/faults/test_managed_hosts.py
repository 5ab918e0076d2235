"""Databases as they are rented: with timeouts, behind proxies and poolers, and switched over."""

import shutil
import signal
import socket
import subprocess
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone

from batchjobs.api import Alerts, BatchHeader, Recurrence
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchGroup, BatchServer
from batchproject.private_db.account import hand_over, is_root, server_account
from benchmarks.faults.pair import Pair
from benchmarks.proxy import Proxy, url_through
from staging.kinds import kinds
from staging.ledger.models import Item, StagedInvoice, VendorTransaction
from staging.models import ErrorEntry
from staging.posting.start import start_posting
from tests.builders import codes, invoice, job_of, marks, staged
from tests.faults.models import StagedScript
from tests.gates import SHORT, attempts, never_overlap, outcomes
from tests.processes import finished, manage, until, until_blocked
from tests.web.test_terminals import Terminal

pytestmark = pytest.mark.slow


@pytest.fixture
def defaults(transactional_db, database):
    """Sets the database's defaults for new sessions."""
    connection.ensure_connection()  # the test's own is spared
    with database.connect() as link:
        yield lambda **values: [
            link.execute(f"ALTER DATABASE batchjobs SET {name} = '{value}'") for name, value in values.items()
        ]
        link.execute("ALTER DATABASE batchjobs RESET ALL")


@pytest.fixture
def proxy(database):
    with closing(Proxy(database)) as running:
        yield running


def status_of(address):
    try:
        with urlopen(address, timeout=10) as answer:
            return answer.status
    except HTTPError as refusal:
        with refusal:
            return refusal.code


def test_a_lock_that_outlasts_the_statement_timeout_is_no_fault_of_the_rows(servers, defaults, rival, vendor):
    defaults(statement_timeout="200ms")
    servers.start()
    staged(*(invoice(str(n)) for n in range(12)))
    with rival.transaction():
        rival.execute("LOCK staging_ledger_vendortransaction IN SHARE MODE")
        job = start_posting(kinds["vendor-invoices"], threads=1, by=PROGRAM)
        until_blocked()
        time.sleep(0.6)  # the timeout, three times over
    assert (finished(job).status, VendorTransaction.objects.count(), ErrorEntry.objects.count()) == ("ended", 12, 0)


def test_a_slow_row_outlasts_the_idle_timeout_and_one_that_sets_its_own_timeout_is_told(servers, defaults, gate):
    defaults(idle_in_transaction_session_timeout="200ms", idle_session_timeout="300ms")
    if connection.pg_version >= 170000:
        defaults(transaction_timeout="500ms")
    held = gate()
    _, slow = staged(StagedScript(steps=held.steps), StagedScript(steps="overrun"))
    servers.start()
    job = start_posting(kinds["scripts"], threads=1, by=PROGRAM)
    held.wait()
    time.sleep(0.6)
    held.open()
    assert (set(outcomes(finished(job))), len(marks()), codes(slow)) == ({"ended"}, 1, ["TIMED_OUT"])
    assert "statement timeout" in ErrorEntry.objects.get().message


def test_an_import_outlasts_the_statement_timeout(defaults, file):
    defaults(statement_timeout="100ms", idle_in_transaction_session_timeout="100ms")
    done = manage("staging_import", "vendor-invoices", file(*(f"V1,{n},2026-03-02,1,EUR" for n in range(30_000))))
    assert (done.returncode, StagedInvoice.objects.count()) == (0, 30_000), done.stderr


def test_a_limit_holds_under_a_default_of_repeatable_read(servers, defaults):
    defaults(default_transaction_isolation="repeatable read")
    BatchGroup.objects.create(name="one", limit=1)
    header = BatchHeader("Many", group="one")
    for _ in range(60):
        header.add_task("faults.isolation")
    servers.start(threads=4, HOST_STYLE="1")
    assert never_overlap(attempts(finished(header.save())))
    assert set(marks()) == {"read committed"}
    assert "batchjobs.W003" in manage("check", "--database=default", HOST_STYLE="1").stderr
    assert "batchjobs.W003" not in manage("check", "--database=default").stderr


def test_connections_that_go_silent_are_replaced_and_a_slow_statement_is_not(servers, proxy, gate):
    address = servers.serve(DATABASE_URL=url_through(proxy), POLL_SECONDS="1", **SHORT)
    slow = [job_of("faults.hang", {"how": how, "seconds": 2.5}) for how in ("sql", "stream")]
    assert [outcomes(finished(job)) for job in slow] == [["ended"]] * 2
    job, _ = (held := gate()).job(), status_of(f"{address}/healthz")
    proxy.stall()
    held.open()
    assert [status_of(f"{address}/healthz") for _ in range(2)] == [200, 200]
    assert [finished(one, seconds=15).status for one in (job, job_of("shop.noop"))] == ["ended"] * 2
    assert sorted(marks()) == ["passed", "sql", "stream"]
    assert "cannot be reached" in servers.log.read_text()


@pytest.mark.slow(once=True)
def test_a_server_stops_when_told_though_nothing_answers(servers, proxy):
    server = servers.start(DATABASE_URL=url_through(proxy), BATCH_LEASE_SECONDS="600")
    proxy.stall()
    time.sleep(1)  # so that it waits for an answer
    for _ in range(2):
        server.send_signal(signal.SIGTERM)
        time.sleep(0.2)
    assert server.wait(15) == 1


def test_a_server_waits_for_its_database(servers, database):
    connection.close()
    database.stop()
    try:
        servers.spawn("batch_server", "--threads=1")
        until(lambda: "Waiting for it" in servers.log.read_text())
    finally:
        database.start()
    assert finished(job_of("shop.noop")).status == "ended"


@pytest.mark.slow(once=True)
@pytest.mark.parametrize("move", ["switch_over", "fail_over"])
def test_everything_follows_to_a_promoted_replica_and_a_terminals_retries_post_once(servers, database, move):
    pair, host = Pair(database), connection.settings_dict["HOST"]
    try:
        address = servers.serve(DATABASE_URL=pair.url)
        terminal = Terminal(address, "T")
        for n in range(16):  # so that each of the web server's threads has its connection
            terminal.stored("items", {"description": "Before", "idempotency_key": f"b{n}"})
        until(lambda: Item.objects.count() == 16)
        if move == "switch_over":
            pair.set_read_only(True)
            refused = [terminal.send("items", {"description": "Late", "idempotency_key": "late"}) for _ in range(9)]
            assert {answer.status for answer, _ in refused} | {status_of(f"{address}/healthz")} == {503}
            until(lambda: servers.log.read_text().count("Waiting for it") == 2)
            pair.set_read_only(False)
            until(lambda: servers.log.read_text().count("is back") == 1)
        getattr(pair, move)()
        moved = db.now()
        assert {
            terminal.send("items", {"description": "Late", "idempotency_key": "late"})[0].status for _ in range(16)
        } == {202}
        until(lambda: BatchServer.objects.filter(last_seen__gt=moved).exists() and Item.objects.count() > 16, 15)
        timed = job_of("faults.hang", {"how": "sleep"}, options={"timeout": 0.5})
        assert outcomes(finished(timed, seconds=15)) == ["timed_out"]
        assert (Item.objects.filter(description="Late").count(), status_of(f"{address}/healthz")) == (1, 200)
        lines = [line for line in servers.log.read_text().splitlines() if "batchjobs[" in line]
        assert (
            sum("Waiting for it" in line for line in lines)
            == sum("is back" in line for line in lines)
            == len(lines) / 2
        )
        assert 2 <= len(lines) <= 6
    finally:
        servers.close()
        connection.close()
        connection.settings_dict["HOST"] = host
        pair.close()
        database.start()
        with database.connect() as link:
            link.execute("ALTER SYSTEM RESET default_transaction_read_only")
        database.stop()
        database.start()


@pytest.mark.skipif(not shutil.which("pgbouncer", path="/usr/sbin:/usr/bin"), reason="It needs PgBouncer.")
@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_waiting_behind_a_pooler_works_or_is_refused_in_one_line(proxy, vendor, transactional_db, mode):
    staged(invoice())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "ini").write_text(
            f"[databases]\nbatchjobs = host=127.0.0.1 port={proxy.port} user=batchjobs\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}\n"
        )
        hand_over(Path(folder))
        user = ["-u", server_account().pw_name] if is_root() else []
        program = shutil.which("pgbouncer", path="/usr/sbin:/usr/bin")
        with subprocess.Popen([program, "-q", *user, f"{folder}/ini"]) as pooler:
            try:
                url = f"postgresql://batchjobs@127.0.0.1:{port}/batchjobs"
                done = manage("staging_post", "vendor-invoices", "--wait", "--threads=1", DATABASE_URL=url)
            finally:
                pooler.kill()
    assert (done.returncode, VendorTransaction.objects.count()) == ((0, 1) if mode == "session" else (1, 0))
    if mode == "transaction":
        assert ["transaction mode" in line for line in done.stderr.splitlines()] == [True]


def test_a_due_recurrence_fires_and_mails(servers, smtp):
    smtp.start()
    servers.start(EMAIL_URL=f"smtp://127.0.0.1:{smtp.port}")
    header = BatchHeader("Nightly", owner=User.objects.create(username="ann", email="ann@example.com"))
    header.add_task("shop.noop")
    header.recurrence = Recurrence(unit="day", start=timezone.now() + timedelta(seconds=0.5))
    header.alerts = Alerts(ended=True, email=True)
    header.save()
    assert [envelope.rcpt_tos for envelope in until(lambda: smtp.received)] == [["ann@example.com"]]
