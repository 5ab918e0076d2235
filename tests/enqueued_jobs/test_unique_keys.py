"""A unique key belongs to its task, and the job that holds it serves the most urgent caller."""

from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from batchjobs.api import control_job
from batchjobs.engine.starting import due_jobs
from batchjobs.models import BatchGroup, BatchJob, Priority, TaskRun
from tests.builders import marks
from tests.processes import in_thread, until_blocked
from tests.shop.batch_tasks import mark, noop

pytestmark = pytest.mark.django_db


def in_hours(hours):
    return timezone.now() + timedelta(hours=hours)


def test_two_tasks_can_hold_the_same_key():
    assert noop.enqueue(unique_key="order-7").pk != mark.enqueue(unique_key="order-7").pk


def test_an_earlier_start_brings_the_job_forward_and_a_later_one_does_not(worker):
    job, sooner = mark.enqueue({"text": "once"}, unique_key="k", start=in_hours(5)), in_hours(2)
    assert mark.enqueue(unique_key="k", start=sooner).due_at == sooner
    assert mark.enqueue(unique_key="k", start=in_hours(9)).due_at == sooner
    assert mark.enqueue(unique_key="k").pk == job.pk
    worker.drain()
    assert marks() == ["once"]


def test_a_withheld_job_is_not_started_by_another_enqueue(worker):
    job = mark.enqueue(unique_key="k", start=in_hours(5))
    control_job("withhold", job)
    assert mark.enqueue(unique_key="k").status == "withhold"


@pytest.mark.parametrize("is_ready", [False, True])
def test_a_higher_priority_is_taken_and_a_lower_one_is_not(worker, is_ready):
    noop.enqueue(unique_key="k")
    if is_ready:
        due_jobs.start_due_jobs(worker.server.pk)
    assert noop.enqueue(unique_key="k", priority="high").priority == Priority.HIGH
    assert noop.enqueue(unique_key="k", priority="low").priority == Priority.HIGH
    worker.drain()
    assert TaskRun.objects.get().priority == Priority.HIGH


def test_many_jobs_take_a_key_each_and_run_in_the_order_of_the_list(worker):
    held = mark.enqueue({"text": "held"}, unique_key="m", start=in_hours(1))
    texts, keys = ["z", "dropped", "none", "a", "z again"], ["z", "m", None, "a", "z"]
    ids = mark.enqueue_many([{"text": text} for text in texts], unique_keys=keys)
    assert (ids[1], ids[4], BatchJob.objects.count()) == (held.pk, ids[0], 4)
    worker.drain()
    assert [text for text in marks() if text != "held"] == ["z", "none", "a"] and "held" in marks()


@pytest.mark.parametrize("keys", [["a"], "ab", ["a", "k" * 201]])
def test_wrong_keys_are_refused_and_nothing_is_stored(keys):
    with pytest.raises(ValidationError):
        noop.enqueue_many([{}, {}], unique_keys=keys)
    assert not BatchJob.objects.exists()


def test_producers_with_overlapping_keys_do_not_deadlock(transactional_db):
    def produce(keys):
        return dict(zip(keys, noop.enqueue_many([{}] * len(keys), unique_keys=keys), strict=True))

    BatchGroup.objects.get_or_create(name="default")  # Otherwise the producers would wait for its creation.
    with transaction.atomic():  # In the order of their lists, each would wait here with a key that the other needs.
        noop.enqueue(unique_key="b")
        producers = [in_thread(produce, list(keys)) for keys in ("abc", "cba")]
        until_blocked(2)
        transaction.set_rollback(True)
    assert producers[0].result() == producers[1].result()
    assert BatchJob.objects.count() == 3
