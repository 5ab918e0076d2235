"""Living with very many enqueued jobs."""

from datetime import timedelta

import pytest
from django.utils import timezone

from batchjobs.api import BatchHeader, Recurrence, control_job
from batchjobs.models import Attempt, BatchJob, BatchTask, Run, TaskRun
from batchjobs.tasks.history import clean_up
from batchjobs.testing import run_job, run_task
from tests.builders import job_of
from tests.shop.batch_tasks import mark, noop

pytestmark = pytest.mark.django_db
JOBS = "/admin/batchjobs/batchjob/"


def test_the_clean_up_deletes_old_enqueued_jobs_whole_and_in_sets(worker, admin_user, monkeypatch):
    monkeypatch.setattr(clean_up, "BATCH", 4)
    owned = job_of(noop, owner=admin_user)
    noop.enqueue_many([{}] * 10, owner=admin_user)
    future = noop.enqueue(start=timezone.now() + timedelta(days=1))
    worker.drain()
    long_ago = timezone.now() - timedelta(days=2)
    BatchJob.objects.update(created_at=long_ago)
    Run.objects.update(ended_at=long_ago)
    young = noop.enqueue()
    worker.drain()
    run = run_task(clean_up.TASK, params={"days": 1})
    assert run.counts == {"runs deleted": 11, "alerts, events and spent jobs deleted": 10}
    assert set(BatchJob.objects.all()) == {owned, future, young, run.job}
    assert [model.objects.count() for model in (BatchTask, Run, TaskRun, Attempt)] == [4, 2, 2, 2]


def test_the_overview_warns_of_a_growing_history_until_a_clean_up_repeats(admin_client, monkeypatch):
    def warns():
        return "no clean-up is scheduled" in admin_client.get("/admin/").text

    monkeypatch.setattr(clean_up, "RUNS_WORTH_A_WARNING", 1)
    run_job(noop.enqueue())
    assert not warns()
    run_task(clean_up.TASK)
    assert warns()
    header = BatchHeader("Clean up")
    header.add_task(clean_up.TASK)
    header.recurrence = Recurrence(unit="day")
    job = header.save()
    assert not warns()
    control_job("withhold", job)
    assert warns()


def test_enqueued_jobs_are_listed_only_when_asked_for(admin_client):
    def listed(query):
        return {job.pk for job in admin_client.get(JOBS + query).context["cl"].result_list}

    set_up, small = job_of(noop).pk, mark.enqueue(unique_key="<k>").pk
    assert [listed(query) for query in ("", "?made=enqueued", "?q=mark")] == [{set_up}, {small}, {small}]
    assert listed("?made=all") == {set_up, small}
    assert "<code>&lt;k&gt;</code>" in admin_client.get(f"{JOBS}{small}/change/").text
    header = BatchHeader.load(small)
    header.recurrence = Recurrence(unit="day")
    header.save()
    assert listed("") == {set_up, small}
