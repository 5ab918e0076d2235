"""Copies of the database, roles with few rights, signals to every process, overlapping restarts and migrations."""

import os
import signal
from contextlib import suppress

import psutil
import psycopg
import pytest
from django.core.management import CommandError, call_command

from batchjobs.engine.attempts import finish
from batchjobs.engine.recovery import lost_workers
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import BatchServer, TaskRun, Worker
from batchjobs.server import registration
from staging.kinds import kinds
from staging.ledger.models import VendorTransaction
from staging.posting.start import start_posting
from tests.builders import command, job_of, marks
from tests.gates import SHORT, outcomes
from tests.manual import blocks
from tests.processes import finished, manage, until


def terminate_all(process):
    for member in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.terminate()


def test_recovery_leaves_alone_the_sessions_of_another_database(worker, database):
    with psycopg.connect(database.url("postgres"), application_name=worker.side.token, autocommit=True) as original:
        Worker.objects.update(fate="crashed")
        lost_workers.recover_lost_workers()
        assert (Worker.objects.count(), original.execute("SELECT 1").fetchall()) == (0, [(1,)])


def test_one_failure_does_not_stop_the_rest_of_a_recovery_pass(new_worker, monkeypatch, caplog):
    workers, jobs = [new_worker(name) for name in "ab"], [job_of("shop.noop") for _ in "ab"]
    for worker in workers:
        monkeypatch.setattr(worker, "_execute_from", lambda claims: None)
        worker.step()
    settle, broken = finish.settle, TaskRun.objects.get(run__job=jobs[0]).pk
    monkeypatch.setattr(finish, "settle", lambda task, *rest: 1 / 0 if task == broken else settle(task, *rest))
    Worker.objects.update(fate="crashed")
    lost_workers.recover_lost_workers()
    assert ([outcomes(job) for job in jobs], "ZeroDivisionError" in caplog.text) == ([[""], ["crashed"]], True)


@pytest.fixture
def plain_role(transactional_db, database):
    """The environment of a login with no rights of its own, which assumes a role with those that the manual lists."""
    rules = database.data / "pg_ident.conf"
    with open(rules) as file:
        before = file.read()
    with open(rules, "a") as file:
        file.write(before.replace(" batchjobs\n", " plain_login\n"))
    db.execute("CREATE ROLE batch; CREATE ROLE plain_login LOGIN NOINHERIT IN ROLE batch; SELECT pg_reload_conf()")
    db.execute("REVOKE ALL ON DATABASE batchjobs FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC")
    db.execute(blocks("operations.md", "sql")[0].replace("erp", "batchjobs"))
    db.execute("GRANT CONNECT ON DATABASE batchjobs TO plain_login")
    yield {"DATABASE_URL": database.url().replace("//batchjobs", "//plain_login", 1) + "&assume_role=batch"}
    db.execute("DROP OWNED BY batch, plain_login; DROP ROLE plain_login, batch")
    db.execute("GRANT CONNECT, TEMP ON DATABASE batchjobs TO PUBLIC; GRANT USAGE ON SCHEMA public TO PUBLIC")


def test_a_role_with_only_the_listed_rights_imports_posts_times_out_and_recovers(
    plain_role, servers, gate, vendor, file
):
    servers.start(**plain_role, **SHORT)
    imported = manage(
        "staging_import", "vendor-invoices", file("V1,1,2026-03-02,1.00,EUR"), "--group-lines", **plain_role
    )
    assert imported.returncode == 0, imported.stderr
    assert (
        finished(start_posting(kinds["vendor-invoices"], by=PROGRAM)).status,
        VendorTransaction.objects.count(),
    ) == ("ended", 1)
    for how in ("sql", "commit"):
        assert outcomes(finished(job_of("faults.hang", {"how": how}, options={"timeout": 0.5}))) == ["timed_out"]
    job = (held := gate()).job()
    os.kill(job.runs.get().tasks.get().attempts.get().pid, signal.SIGKILL)
    held.open()
    assert outcomes(finished(job)) == ["crashed", "ended"]
    assert finished(job_of("batchjobs.clean_up", {"days": 0})).status == "ended"
    assert db.fetch("SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = 'plain_login'") == [(True,)]
    assert (manage("batch_verify", **plain_role).returncode, "denied" in servers.log.read_text()) == (0, False)


@pytest.mark.parametrize("command_line", [["batch_server"], ["serve", "--port=0"]])
def test_sigterm_to_every_process_drains_like_any_other_stop(servers, gate, command_line):
    server = servers.spawn(*command_line, "--threads=2")
    job, started = (held := gate()).job(), gate("program")
    program = job_of("faults.hang", {"how": "program", "path": str(started.path)})
    until(started.path.with_suffix(".pid").exists)
    terminate_all(server)
    until(lambda: Worker.objects.count() == 1)
    with suppress(psutil.TimeoutExpired):
        psutil.Process(server.pid).wait(2)
    held.open()
    assert (server.wait(30), outcomes(job), outcomes(program), marks()) == (0, ["ended"], ["handed_back"], ["passed"])


def test_a_restart_may_overlap(servers, gate):
    old = servers.start("--name=erp", threads=1)
    job = (held := gate()).job()
    new = servers.start("--name=erp", threads=1)
    assert outcomes(finished(job_of("shop.noop"))) == ["ended"]
    old.terminate()
    held.open()
    assert (old.wait(30), outcomes(job)) == (0, ["ended"])
    assert list(BatchServer.objects.values_list("name", "pid", "stopped")) == [("erp", new.pid, False)]


def test_migrate_names_the_live_servers_and_changes_nothing(db):
    registration.register("erp", 1, [])
    command("migrate")
    before = command("showmigrations")
    with pytest.raises(
        CommandError, match="Nothing has been migrated, because these batch servers are running: erp on"
    ):
        call_command("migrate", "staging", "0011", verbosity=0)
    assert command("showmigrations") == before


@pytest.mark.parametrize("then_query", [True, False])
@pytest.mark.parametrize("task", ["faults.close_connection", "faults.close_connection_in_a_checkpoint"])
def test_a_task_that_closes_its_connection_fails_once_with_the_cause(worker, task, then_query):
    job = job_of(task, {"then_query": then_query})
    worker.drain()
    assert (outcomes(job), marks()) == (["error"], [])
    assert "closed its database connection" in TaskRun.objects.get().reason
