from datetime import timedelta

import pytest
from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.utils import timezone

from batchjobs.api import After, Alerts, BatchHeader, control_job, job_status
from batchjobs.engine.starting import due_jobs
from batchjobs.jobs.defining.definition import Definition
from batchjobs.jobs.enqueuing import enqueue
from batchjobs.kit import db
from batchjobs.models import ActivePeriod, Alert, BatchGroup, BatchJob, Run
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.testing import run_job
from tests.builders import marks
from tests.gates import outcomes
from tests.posting.test_costs import rows_read
from tests.processes import finished, in_thread, until, until_blocked
from tests.shop.batch_tasks import fail_until, mark, noop, spawn
from tests.shop.batch_tasks import gate as gate_task
from tests.shop.models import Mark

pytestmark = pytest.mark.django_db


def row_of(instance, *left_out):
    """Its columns, with only the presence of each time and id."""
    values = {field.attname: getattr(instance, field.attname) for field in instance._meta.concrete_fields}
    varies = ("id", "_at", "_for", "key", "next_occurrence")
    return {
        name: bool(value) if name.endswith(varies) else value for name, value in values.items() if name not in left_out
    }


def test_an_enqueued_job_is_what_a_header_would_have_saved(admin_user):
    settings = {"group": "mail", "priority": "high", "start": timezone.now(), "run_by": admin_user, "owner": admin_user}
    job = mark.enqueue({"text": "a"}, caption="Greeting", **settings)
    header = BatchHeader("Greeting", **settings)
    header.add_task(mark, params={"text": "a"})
    enqueued, saved = Definition.of(stored := BatchJob.objects.get(pk=job.pk)), Definition.of(header.save())
    assert (enqueued.settings, *enqueued.tasks.values()) == (saved.settings, *saved.tasks.values())
    assert vars(job) | {"_state": None} == vars(stored) | {"_state": None, "created_at": job.created_at}
    assert (run_job(job).status, marks()) == ("ended", ["a"])


def test_it_leaves_the_same_history_as_a_job_that_a_header_saved(worker):
    header = BatchHeader("Mark")
    header.add_task(mark)
    jobs = [header.save(), mark.enqueue()]
    worker.drain()
    histories = []
    for job in map(finished, jobs):
        task = job.last_run.tasks.get()
        histories.append([row_of(job, "is_enqueued"), *map(row_of, (job.last_run, task, task.attempts.get()))])
    assert histories[0] == histories[1]


def test_it_exists_only_if_the_callers_transaction_commits(worker):
    with transaction.atomic():
        mark.enqueue(group="new")
        mark.enqueue_many([{}, {}])
        transaction.set_rollback(True)
    mark.enqueue({"text": "kept"}, group="new")
    worker.drain()
    assert marks() == ["kept"]


def test_many_keep_their_order_across_statements(worker, monkeypatch):
    monkeypatch.setattr(enqueue, "JOBS_IN_A_STATEMENT", 3)
    ids = mark.enqueue_many(({"text": str(number)} for number in range(8)), group="new")
    assert [BatchJob.objects.get(pk=pk).tasks.get().params["text"] for pk in ids] == list("01234567")
    worker.drain()
    assert (marks(), mark.enqueue_many([])) == (list("01234567"), [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mark.enqueue({"colour": 1}), "Task “Mark”: Wrong parameters .colour."),
        (lambda: mark.enqueue({"text": "a\0"}), "plain JSON"),
        (lambda: mark.enqueue_many([{}, {"colour": 1}]), "job 2 of the list"),
        (lambda: mark.enqueue_many({"text": "a"}), "are a dict"),
        (lambda: mark.enqueue(unique_key="k" * 201), "at most 200"),
        (lambda: mark.enqueue(unique_key="\0"), "plain text"),
        (lambda: mark.enqueue(group="a,b"), "No commas"),
        (lambda: mark.enqueue(group="\0"), "NUL"),
        (lambda: mark.enqueue(priority="urgent"), "not one of"),
        (lambda: mark.enqueue(name="named"), "has no name"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(call, message):
    with pytest.raises(ValidationError, match=message):
        call()
    assert not BatchJob.objects.exists()


def test_start_times_periods_groups_and_serial_keys_hold(new_worker):
    worker, later = new_worker(groups=["default"]), timezone.now() + timedelta(hours=3)
    ActivePeriod.objects.create(name="Later", start=later.time(), end=(later + timedelta(hours=1)).time())
    held = [mark.enqueue(start=later), mark.enqueue(active_period="Later"), mark.enqueue(group="elsewhere")]
    ids = mark.enqueue_many([{"text": text} for text in "abc"], serial_key="line")
    worker.drain()
    assert (marks(), [job_status(job)["status"] for job in held]) == (list("abc"), ["waiting"] * 3)
    first, second, _ = Run.objects.filter(job__in=ids).order_by("pk")
    assert first.ended_at < second.started_at


def test_an_urgent_job_does_not_wait_for_a_backlog(worker):
    mark.enqueue_many([{"text": "low"}] * (due_jobs.MOST_OPENED + 5), priority="low")
    mark.enqueue({"text": "critical"}, priority="critical")
    worker.drain()
    assert marks().index("critical") == 0


def test_a_paused_backlog_costs_other_jobs_nothing(worker):
    noop.enqueue_many([{}] * 2000, group="paused")
    BatchGroup.objects.filter(name="paused").update(paused=True)
    noop.enqueue()
    with transaction.atomic():
        db.prefer_indexes()
        assert 0 < rows_read(lambda: due_jobs.start_some(worker.server.pk)) < 100
        # Reads of the two groups vary with what earlier tests left in the database.
        assert 0 < rows_read(worker.step, *set(apps.get_models(include_auto_created=True)) - {BatchGroup}) < 100
    assert Run.objects.count() == 1


def test_what_is_done_to_an_enqueued_job_counts(worker):
    withheld, canceled, watched, followed = mark.enqueue_many([{"text": text} for text in "abcd"])
    control_job("withhold", withheld)
    control_job("cancel", canceled)
    header = BatchHeader.load(watched)
    header.alerts = Alerts(ended=True)
    header.save()
    follower = BatchHeader("Follower")
    follower.add_task(mark, params={"text": "followed"})
    follower.triggers = [After(followed)]
    follower.save()
    worker.drain()
    worker.drain()
    assert (sorted(marks()), Alert.objects.get().job_id) == (["c", "d", "followed"], watched)
    control_job("release", withheld)
    control_job("run", followed)
    worker.drain()
    assert (marks().count("a"), marks().count("d"), broken_guarantees()) == (1, 2, [])


def test_it_can_fail_be_resumed_and_add_tasks(worker):
    failing, parent = fail_until.enqueue({"attempt": 2}), spawn.enqueue({"children": [["shop.mark", {}]] * 2})
    worker.drain()
    assert [job_status(job)["status"] for job in (failing, parent)] == ["error", "ended"]
    control_job("resume", failing)
    worker.drain()
    assert (outcomes(finished(failing)), marks().count("done"), broken_guarantees()) == (["error", "ended"], 2, [])


def test_a_unique_key_holds_until_the_job_starts(worker):
    first = mark.enqueue({"text": "first"}, unique_key="k")
    with transaction.atomic():
        due_jobs.start_some(worker.server.pk)
    again = mark.enqueue({"text": "again"}, unique_key="k")
    assert (again.pk, again.status, mark.enqueue(unique_key="other").pk > first.pk) == (first.pk, "ready", True)
    worker.drain()
    second = mark.enqueue(unique_key="k")
    control_job("run", first)  # which does not ask for the key back
    control_job("withhold", second)
    assert mark.enqueue(unique_key="k").pk == second.pk > first.pk
    control_job("cancel", second)
    assert mark.enqueue(unique_key="k").pk > second.pk


def test_a_job_that_is_executing_has_given_up_its_key(worker, gate):
    held = gate()
    job = gate_task.enqueue(held.params, unique_key="k")
    running = in_thread(worker.step)
    held.wait()
    assert noop.enqueue(unique_key="k").pk > job.pk
    held.open()
    assert running.result(10)


def test_two_transactions_with_one_key_make_one_job(transactional_db):
    with transaction.atomic():
        first = noop.enqueue(unique_key="k")
        second = in_thread(noop.enqueue, unique_key="k")
        until_blocked()
    assert (second.result(10).pk, BatchJob.objects.count()) == (first.pk, 1)


def test_a_job_that_is_returned_for_its_key_waits_for_that_callers_commit(worker):
    job = mark.enqueue({"text": "task"}, unique_key="k")
    with transaction.atomic():
        assert mark.enqueue(unique_key="k").pk == job.pk
        running = in_thread(worker.step)
        until(lambda: running.done() or db.fetch("SELECT FROM pg_locks WHERE NOT granted"))
        Mark.objects.create(text="caller")
    assert (running.result(10), marks()) == (True, ["caller", "task"])


def test_a_request_that_begins_with_an_enqueue_gets_djangos_health_check(transactional_db, rival):
    [(pid,)] = db.fetch("SELECT pg_backend_pid()")
    rival.execute("SELECT pg_terminate_backend(%s, 5000)", [pid])
    connection.health_check_done = False  # as at the start of a request
    assert noop.enqueue().pk


def test_a_direct_connection_prepares_the_statement_and_nothing_else(transactional_db):
    connection.close()
    for _ in range(3):
        noop.enqueue()
        db.now()
    [(prepared,)] = db.fetch("SELECT statement FROM pg_prepared_statements")
    assert "INSERT INTO batchjobs_batchjob" in prepared
