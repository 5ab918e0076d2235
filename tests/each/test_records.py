"""`batch_each` in the test kit."""

import pytest
from django.core.exceptions import ImproperlyConfigured, ValidationError

from batchjobs.api import BatchHeader, Recurrence, control_job
from batchjobs.jobs.watching.status import progress_of
from batchjobs.kit.actors import PROGRAM
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.tasks.history.runs import delete_runs
from batchjobs.testing import run_job, run_task
from staging import mending
from staging.api import batch_each
from staging.kinds import kind_named
from staging.models import RecordKey, Selection
from tests.builders import job_of, marks, run_waiting_jobs, statuses
from tests.each import service
from tests.each.batch_tasks import InvoiceCarefully, InvoiceInSets, InvoiceOrders, NoteEach, NoteInSets
from tests.each.models import Customer, Order, Parcel
from tests.each.orders import KIND, assert_invoiced_once, open_codes, orders
from tests.processes import in_thread

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("task", [InvoiceOrders, InvoiceInSets], ids=["process", "process_many"])
def test_a_bad_record_is_rolled_back_and_logged_and_the_others_go_on(task):
    made = orders(*[""] * 70, "blocked", "bug", *[""] * 70)
    run = run_task(task)
    assert [run.counts[name] for name in ("processed", "skipped", "in error")] == [140, 0, 2]
    assert (run.status, progress_of(run)) == ("ended", (142, 142, "records"))
    assert open_codes() == ["BLOCKED", "UNEXPECTED_ERROR"]
    assert_invoiced_once([order for order in made if not order.note])
    assert not broken_guarantees()


def test_the_counts_of_a_failed_record_are_taken_back():
    orders("", "blocked", "")
    assert run_task(InvoiceOrders).counts["invoices"] == 2


@pytest.mark.parametrize("task", [NoteEach, NoteInSets], ids=["process", "process_many"])
@pytest.mark.parametrize(
    ("what", "expected"),
    [
        ("text", ["", '50% "a,b"\\{}', "NULL", "é'x"]),
        ("join", ["NULL", "é'x"]),
        ("distinct", ["NULL", "é'x"]),
        ("annotation", ["é'x3"]),
        ("percent", ['50% "a,b"\\{}']),
        ("none", []),
    ],
)
def test_any_key_and_any_filter_will_do(task, what, expected):
    Customer.objects.bulk_create(Customer(code=code) for code in ("", '50% "a,b"\\{}', "NULL", "é'x"))
    orders("", "", "", customer_id="é'x"), orders("", customer_id="NULL")
    assert run_task(task, params={"what": what}).counts.get("processed", 0) == len(expected)
    assert sorted(marks()) == expected


@pytest.mark.parametrize("task", [NoteEach, NoteInSets], ids=["process", "process_many"])
def test_uuid_keys_and_outer_joins_will_do(task):
    made = [*Parcel.objects.bulk_create([Parcel(), Parcel()]), *orders("", "")]
    for what in ("uuid", "nullable join"):
        run_task(task, params={"what": what})
    assert sorted(marks()) == sorted(str(record.pk) for record in made)


@pytest.mark.parametrize(
    ("what", "reason"),
    [
        ("union", r"union\(\)"),
        ("slice", "sliced"),
        ("values", "give no records"),
        ("distinct fields", "depends on the others"),
        ("list", "must return a queryset"),
    ],
)
def test_a_queryset_that_cannot_be_locked_is_refused_with_the_reason(what, reason):
    with pytest.raises(ValidationError, match=reason):
        run_task(NoteEach, params={"what": what})


def test_a_record_is_seen_as_its_predecessor_in_the_chunk_left_it():
    first, second, third, fourth = orders("", "", "", "")
    Order.objects.filter(pk=first.pk).update(note=f"with {third.pk}")
    Order.objects.filter(pk=second.pk).update(note=f"blocks {fourth.pk}")
    orders(*[""] * 60)  # so that the four share a chunk
    counts = run_task(InvoiceOrders).counts
    assert (counts["processed"], counts["skipped"], open_codes()) == (62, 1, ["BLOCKED"])
    assert str(third.pk) not in marks()


def test_it_is_a_task_like_any_other_and_selects_anew_for_each_run():
    header = BatchHeader("Nightly")
    invoicing = header.add_task("each.InvoiceOrders", params={"region": "south"})
    header.add_dependency(header.add_task("shop.mark", params={"text": "after"}), invoicing)
    header.recurrence = Recurrence(unit="day")
    job, expected = header.save(), []
    for _ in range(2):
        [order], _ = orders("", region="south"), orders("")
        run_job(job)
        expected += [str(order.pk), "after"]
    assert marks() == expected
    assert list(statuses(job))[0] == "Invoice orders"


def test_after_its_error_limit_a_resumed_run_goes_on_with_the_records_that_it_had_selected():
    made = orders("blocked", "blocked", *[""] * 200)
    run = run_job(job := job_of(InvoiceCarefully))
    assert (run.status, run.counts["processed"] < 200) == ("error", True)
    assert "2 records failed, and the limit is 1" in run.tasks.last().reason
    made.pop().delete()
    orders("")
    control_job("resume", job.pk)
    run = run_job(job)
    assert [run.counts[name] for name in ("processed", "skipped", "in error")] == [199, 1, 2]
    assert (run.status, progress_of(run)) == ("ended", (202, 202, "records"))
    assert_invoiced_once(made[2:])


def test_a_record_has_one_key_through_all_its_tries_and_another_in_the_next_run(tmp_path):
    log = tmp_path / "calls"
    made = orders(f"call {log} 4", f"call {log} 0")
    run_task(InvoiceOrders)
    assert open_codes() == ["GAVE_UP"]
    mending.repost(KIND, KIND.rows.filter(status="error"), by=PROGRAM)
    run_waiting_jobs()
    assert_invoiced_once(made)
    assert sorted(map(service.keys(log).count, set(service.keys(log)))) == [1, 5]
    Order.objects.filter(pk=made[1].pk).update(invoiced=False)
    run_task(InvoiceOrders)
    assert len(set(service.keys(log))) == 3


def test_keys_leave_with_their_run_unless_they_failed():
    orders("", "")
    delete_runs([run_task(InvoiceOrders).pk])
    assert (RecordKey.objects.count(), Selection.objects.count()) == (0, 0)
    _, bad = orders("", "blocked")
    delete_runs([run_task(InvoiceOrders).pk])
    assert list(RecordKey.objects.values_list("key", "status")) == [(str(bad.pk), "error")]


def test_files_tokens_and_posting_know_nothing_of_records():
    with pytest.raises(ValidationError, match="There is no kind"):
        kind_named(KIND.name)
    with pytest.raises(ValidationError, match="valid choice"):
        job_of("staging.post", {"kind": KIND.name})


def test_wrong_classes_and_parameters_are_refused_at_once():
    with pytest.raises(ImproperlyConfigured, match="with select, and a plain process"):
        batch_each(type("Lazy", (), {"select": lambda self: Order.objects.all()}))
    with pytest.raises(ValidationError, match=r"Wrong parameters \(colour\)"):
        job_of(NoteEach, {"what": "text", "colour": "red"})


def test_the_failure_of_a_chunks_first_record_leaves_the_others_locked(worker, gate, rival):
    orders("blocked", f"gate {(held := gate()).path}", "", *[""] * 10)
    job_of(InvoiceOrders)
    working = in_thread(worker.drain)
    held.wait()
    third = Order.objects.order_by("pk")[2].pk
    free = rival.execute("SELECT FROM each_order WHERE id = %s FOR NO KEY UPDATE SKIP LOCKED", [third]).fetchall()
    held.open()
    assert (working.result(20), free) == (None, [])
