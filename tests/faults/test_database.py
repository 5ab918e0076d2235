import os
import socket
import time

import psutil
import pytest
from django.db import OperationalError, connection, transaction

from batchjobs.engine.claiming.claimer import Claimer
from batchjobs.engine.starting.due_jobs import start_due_jobs
from batchjobs.kit import db
from batchjobs.models import TaskRun, Worker
from batchjobs.server import registration
from tests.builders import job_of, marks
from tests.gates import LEASE, SHORT, outcomes
from tests.processes import finished, until

pytestmark = pytest.mark.slow


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def test_a_server_rides_out_an_outage_longer_than_the_lease(servers, database, gate):
    server = servers.start(threads=3, **SHORT)
    atomic, loose = (held := gate()).job(), held.job("faults.loose_gate")
    family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
    workers = set(Worker.objects.values_list("pk", "pid"))
    connection.close()
    database.stop("immediate")
    try:
        held.open()  # so both finishing writes fail
        before = cpu_seconds(family)
        time.sleep(LEASE + 1)  # the outage itself
        assert cpu_seconds(family) - before < 1
    finally:
        database.start()
    assert outcomes(finished(atomic)) == ["contended", "ended"]
    assert (outcomes(finished(loose)), marks()) == (["ended"], ["passed", "passed"])
    listening = """
        SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'batchjobs worker%'
        GROUP BY application_name"""
    until(lambda: db.fetch(listening) == [(2,)] * 3)
    assert finished(job_of("shop.noop"), seconds=4).status == "ended"  # sooner than the poll
    assert set(Worker.objects.values_list("pk", "pid")) == workers


def ready_tasks_and_a_claimer(count):
    server = registration.register("alone", 1, [])
    worker = Worker.objects.create(server=server, token="test", pid=1, lease_until=db.now())
    job_of("shop.noop")
    start_due_jobs(server.pk)
    task = TaskRun.objects.get()
    copied = {field.attname: getattr(task, field.attname) for field in TaskRun._meta.fields if not field.primary_key}
    TaskRun.objects.bulk_create(TaskRun(**copied) for _ in range(count - 1))
    return Claimer(server.pk, server.name, worker.pk, 1)


@transaction.atomic
def claim_and_count_reads(claimer):
    reads = """
        SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'batchjobs_taskrun'"""
    before = db.fetch(reads)[0][0]
    db.prefer_indexes()
    assert claimer.claim()
    return db.fetch(reads)[0][0] - before


def test_a_claim_takes_one_task_and_reads_few_rows_however_many_are_done(transactional_db):
    claimer = ready_tasks_and_a_claimer(3000)
    TaskRun.objects.filter(pk__in=TaskRun.objects.order_by("pk").values("pk")[:2000]).update(status="ended")
    for claimed in (1, 2, 3):
        assert claim_and_count_reads(claimer) < 50
        assert TaskRun.objects.filter(status="executing").count() == claimed


def test_a_connection_that_is_lost_between_two_rows_is_not_laid_to_a_row(transactional_db):
    with pytest.raises(OperationalError) as lost, transaction.atomic():
        with socket.socket(fileno=os.dup(connection.connection.fileno())) as link:
            link.shutdown(socket.SHUT_RDWR)
        db.script("SAVEPOINT staged_row")
    assert db.is_transient(lost.value)


def test_a_connection_that_is_lost_in_a_rollback_is_trouble_too(transactional_db):
    with pytest.raises(OperationalError) as lost, transaction.atomic():
        with transaction.atomic():
            db.cut(connection.connection)
            transaction.set_rollback(True)
        db.query("SELECT 1")
    assert db.is_transient(lost.value)
