from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from batchjobs.models import BatchJob
from batchjobs.testing import run_job
from tests.processes import finished

tasks = pytest.importorskip("django.tasks", reason="django.tasks comes with Django 6.")
from django.tasks import exceptions, signals  # noqa: E402

from tests.shop.django_tasks import add, attempt_number, by_number, divide  # noqa: E402

pytestmark = pytest.mark.django_db


@pytest.fixture
def heard():
    found = []

    def receiver(task_result, **kwargs):
        found.append(task_result.status)

    for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
        signal.connect(receiver)
    yield found
    for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
        signal.disconnect(receiver)


def test_a_task_runs_on_a_batch_server_and_its_result_can_be_read(servers):
    servers.start(threads=1)
    results = [add.enqueue(2, b=3), attempt_number.enqueue()]
    for result in results:
        finished(BatchJob(pk=int(result.id)))
        result.refresh()
    assert [(result.status, result.return_value, result.attempts) for result in results] == [
        ("SUCCESSFUL", 5, 1),
        ("SUCCESSFUL", 1, 1),
    ]


def test_the_signals_are_sent_and_a_failure_keeps_its_exception(heard, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks(execute=True):
        run_job(int(divide.enqueue(4, 2).id))
    run_job(int((result := divide.enqueue(1, 0)).id))
    result.refresh()
    assert heard == ["READY", "RUNNING", "SUCCESSFUL", "READY", "RUNNING", "FAILED"]
    assert (result.status, result.errors[0].exception_class) == ("FAILED", ZeroDivisionError)


def test_queue_priority_and_run_after_become_the_jobs():
    later = timezone.now() + timedelta(hours=1)
    result = add.using(queue_name="mail", priority=80, run_after=later).enqueue(1, 2)
    job = BatchJob.objects.get(pk=result.id)
    assert (job.group.name, job.priority, job.due_at) == ("mail", 30, later)
    assert add.get_result(result.id).task == result.task


def test_a_task_is_enqueued_in_the_callers_transaction():
    with transaction.atomic():
        result = add.enqueue(1, 2)
        transaction.set_rollback(True)
    for result_id in (result.id, "nonsense"):
        with pytest.raises(exceptions.TaskResultDoesNotExist):
            add.get_result(result_id)


def test_a_number_may_be_a_key_and_a_result_outlives_its_task(monkeypatch):
    result = by_number.enqueue({1: "one"})
    run_job(int(result.id))
    backend = by_number.get_backend()
    monkeypatch.delattr("tests.shop.django_tasks.by_number")
    found = backend.get_result(result.id)
    assert (found.return_value, found.task.module_path) == ({"7": "ok"}, "tests.shop.django_tasks.by_number")
