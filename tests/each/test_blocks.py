"""A large selection for `process_many` is kept in blocks of keys. Users must see no difference."""

import pytest

from batchjobs.api import control_job
from batchjobs.jobs.watching.status import progress_of
from batchjobs.kit.actors import PROGRAM
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.tasks.history.runs import delete_runs
from batchjobs.testing import run_job, run_task
from staging import mending
from staging.each import keys
from staging.each.tasks import kind_for
from staging.models import ErrorEntry, RecordKey, RowWait
from tests.builders import job_of, marks, run_waiting_jobs
from tests.each.batch_tasks import InvoiceInSets, InvoiceSetsCarefully, NoteInSets
from tests.each.models import Customer, Order, Parcel
from tests.each.orders import assert_invoiced_once, open_codes, orders

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def blocks_for_few_records(monkeypatch):
    monkeypatch.setattr(keys, "FEWEST_BLOCKS", 3)


def counts_of(run):
    return [run.counts[name] for name in ("processed", "skipped", "in error")]


def failed_keys():
    entries = ErrorEntry.objects.filter(resolved_at=None)
    return {int(RecordKey.objects.get(pk=entry.row_id, status="error").key): entry.code for entry in entries}


@pytest.mark.slow
def test_only_the_bad_records_of_a_block_fail_and_they_can_be_retried():
    notes = {0: "blocked", 99: "blocked", 100: "bug", 250: "blocked", 260: "bug", 500: "blocked"}
    made = orders(*[notes.get(index, "") for index in range(501)])
    run = run_task(InvoiceInSets)
    assert (counts_of(run), progress_of(run)) == ([495, 0, 6], (501, 501, "records"))
    codes = {"blocked": "BLOCKED", "bug": "UNEXPECTED_ERROR"}
    assert failed_keys() == {order.pk: codes[order.note] for order in made if order.note}
    assert RecordKey.objects.count() == 6
    assert_invoiced_once([order for order in made if not order.note])
    assert not broken_guarantees()

    Order.objects.update(note="")
    kind = kind_for(InvoiceInSets)
    mending.repost(kind, kind.rows.filter(status="error"), by=PROGRAM)
    run_waiting_jobs()
    assert_invoiced_once(made)


def test_a_resumed_run_goes_on_with_its_blocks_and_skips_what_is_gone():
    made = orders("blocked", "blocked", *[""] * 1998)
    run = run_job(job := job_of(InvoiceSetsCarefully))
    assert (run.status, set(RecordKey.objects.exclude(status="error").values_list("size"))) == ("error", {(100,)})
    made.pop().delete()
    control_job("resume", job.pk)
    run = run_job(job)
    assert (counts_of(run), progress_of(run)) == ([1997, 1, 2], (2000, 2000, "records"))
    assert_invoiced_once(made[2:])


def test_blocks_that_were_given_back_leave_with_their_run():
    orders("blocked", "blocked", *[""] * 1998)
    delete_runs([run_job(job_of(InvoiceSetsCarefully)).pk])
    assert list(RecordKey.objects.values_list("status", flat=True)) == ["error", "error"]


def test_each_record_of_a_block_gives_up_after_the_last_try():
    made = orders(*["busy"] * 20)
    assert counts_of(run_task(InvoiceInSets)) == [0, 0, 20]
    assert failed_keys() == {order.pk: "GAVE_UP" for order in made}
    assert set(ErrorEntry.objects.values_list("message", flat=True)) == {"It gave up after try 2: The bank is busy"}
    assert not RowWait.objects.exists()


def test_any_key_can_be_in_a_block():
    codes = ["", " ", '50% "a,b"\\{}', "NULL", "{1,2}", "é'x"]
    Customer.objects.bulk_create(Customer(code=code) for code in codes)
    parcels = Parcel.objects.bulk_create(Parcel() for _ in range(6))
    for what in ("text", "uuid"):
        run_task(NoteInSets, params={"what": what})
    assert (sorted(marks()), open_codes()) == (sorted(codes + [str(parcel.pk) for parcel in parcels]), [])
