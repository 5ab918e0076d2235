from datetime import date
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import IntegrityError, transaction

from batchjobs.kit.actors import PROGRAM, Actor
from staging import mending
from staging.kinds import kinds
from staging.ledger.models import ClosedPeriod, StagedInvoice, StagedVendor, Vendor, VendorTransaction
from staging.ledger.reversal import reverse
from staging.models import ErrorEntry, RowEvent
from staging.testing import errors_of, post_rows
from tests.builders import codes, command, invoice, run_waiting_jobs, staged
from tests.processes import in_thread, until_blocked

pytestmark = pytest.mark.usefixtures("vendor")
KIND = kinds["vendor-invoices"]
MARCH = {"start": date(2026, 3, 1), "end": date(2026, 3, 2)}


def test_the_report_counts_every_status_and_totals_the_ledger_by_currency():
    staged(invoice("1", amount="12.5"), invoice("2", amount="100", currency="JPY"), invoice("3", "V9"))
    assert post_rows("vendor-invoices") == {
        "received": 3,
        "status": {"to_be_processed": 0, "in_processing": 0, "processed": 2, "error": 1, "discarded": 0},
        "errors": {"VENDOR_NOT_FOUND": 1},
        "posted": {"EUR": "12.50", "JPY": "100"},
    }
    posted = VendorTransaction.objects.get(currency="EUR")
    assert (posted.posting_date, posted.source.status) == (date(2026, 3, 2), "processed")


def test_a_vendor_is_an_account_or_a_name_that_one_alone_has():
    Vendor.objects.bulk_create(
        [Vendor(account="V2", name="Twin"), Vendor(account="V3", name="TWIN"), Vendor(account="V4", name="V1")]
    )
    rows = staged(invoice("1", "V1"), invoice("2", "ACME  ltd"), invoice("3", "v1"), invoice("4", "twin"))
    post_rows("vendor-invoices")
    assert list(VendorTransaction.objects.values_list("vendor__account", flat=True)) == ["V1"] * 3
    assert errors_of(rows[3]) == [
        ("VENDOR_NOT_FOUND", "Several vendors are named twin. Change it to the right one's account")
    ]


def test_a_row_gets_all_its_reasons_at_once():
    staged(invoice())
    post_rows("vendor-invoices")
    Vendor.objects.update(blocked=True)
    ClosedPeriod.objects.create(**MARCH)
    [row] = staged(invoice())
    post_rows("vendor-invoices")
    assert codes(row) == ["VENDOR_BLOCKED", "PERIOD_CLOSED", "DUPLICATE_INVOICE"]


def test_numbers_are_compared_without_case_spaces_and_punctuation_and_a_credit_note_may_share_one():
    numbers = [("Inv-001", "5"), ("INV 001", "6"), ("inv.0–01", "7"), ("INV-001", "-5"), ("請求1", "1"), ("領収1", "1")]
    rows = staged(*(invoice(number, amount=amount) for number, amount in numbers))
    post_rows("vendor-invoices")
    assert [bool(codes(row)) for row in rows] == [False, True, True, False, False, False]
    assert VendorTransaction.objects.get(amount=5).invoice_number == "Inv-001"


def test_the_database_refuses_a_second_posting_of_a_row():
    staged(invoice())
    post_rows("vendor-invoices")
    again = VendorTransaction.objects.get()
    again.pk, again.invoice_number = None, "other"
    with pytest.raises(IntegrityError), transaction.atomic():
        again.save()


def test_a_re_post_takes_its_rows_and_nobody_elses_and_twice_posts_once():
    ClosedPeriod.objects.create(**MARCH)
    staged(invoice("1", "V9", day=date(2026, 4, 1)), invoice("2"))
    post_rows("vendor-invoices")
    staged(invoice("3", day=date(2026, 4, 1)))
    Vendor.objects.create(account="V9", name="New")
    ClosedPeriod.objects.all().delete()
    for _ in range(2):
        command("staging_repost", "vendor-invoices", "--code", "VENDOR_NOT_FOUND")
    run_waiting_jobs()
    assert list(KIND.rows.order_by("pk").values_list("status", flat=True)) == ["processed", "error", "to_be_processed"]
    assert ErrorEntry.objects.get(code="VENDOR_NOT_FOUND").resolution == "re-posted"
    assert RowEvent.objects.count() == 1


def test_a_change_and_re_post_keeps_hold_of_rows_that_leave_the_filter():
    staged(invoice("1", "V9"), invoice("2", "V9"), invoice("3"))
    post_rows("vendor-invoices")
    outcome = mending.repost(
        KIND, KIND.rows.filter(vendor="V9"), changes={"vendor": "V1"}, by=Actor.program("ann"), reason="Typo"
    )
    run_waiting_jobs()
    assert (outcome.done, VendorTransaction.objects.count()) == (2, 3)
    event = RowEvent.objects.filter(action="corrected").first()
    assert (event.actor, event.changes, event.detail) == ("ann", {"vendor": ["V9", "V1"]}, "Typo")


def test_a_processed_row_can_be_neither_corrected_nor_discarded():
    [row] = staged(invoice())
    post_rows("vendor-invoices")
    with pytest.raises(ValidationError, match="no longer in Error"):
        mending.correct(KIND, row.pk, {"amount": Decimal(1)}, by=PROGRAM)
    outcome = mending.discard(KIND, KIND.rows, "No", by=PROGRAM)
    assert outcome.in_words("Discarded {count} rows.").startswith("Discarded 0 rows. Left alone: 1 row")
    assert mending.change(KIND, KIND.rows, "vendor", "V2", by=PROGRAM).done == 0


def test_a_reversal_happens_once_in_an_open_period_and_frees_the_number():
    staged(invoice())
    post_rows("vendor-invoices")
    ClosedPeriod.objects.create(**MARCH)
    with pytest.raises(ValidationError, match="closed period"):
        reverse(VendorTransaction.objects.all(), date(2026, 3, 2), "Wrong", by=PROGRAM)
    assert [
        reverse(VendorTransaction.objects.all(), date(2026, 4, 1), "Wrong", by=Actor.program("ann")).done
        for _ in range(2)
    ] == [
        1,
        0,
    ]
    staged(invoice(amount="7.00", posting_date=date(2026, 4, 1)))
    assert post_rows("vendor-invoices")["posted"] == {"EUR": "7.00"}
    assert "All guarantees hold" in command("batch_verify")


def test_letting_a_duplicate_through_does_not_outlast_a_correction():
    ClosedPeriod.objects.create(**MARCH)
    [row] = staged(invoice(duplicate_allowed=True))
    post_rows("vendor-invoices")
    mending.correct(KIND, row.pk, {"invoice_number": "B2"}, by=PROGRAM)
    assert not StagedInvoice.objects.get().duplicate_allowed


def test_a_dry_run_names_what_would_fail_and_changes_nothing():
    rows = staged(invoice("1"), invoice("1"), invoice("2", "V9"))
    trial = command("staging_post", "vendor-invoices", "--dry-run", "--json")
    assert [(e["id"], e["code"]) for e in trial["errors"]] == [
        (rows[1].pk, "DUPLICATE_INVOICE"),
        (rows[2].pk, "VENDOR_NOT_FOUND"),
    ]
    assert not (VendorTransaction.objects.exists() or ErrorEntry.objects.exists())
    assert KIND.rows.filter(status="to_be_processed").count() == 3


def test_vendors_are_created_or_updated_in_order_and_an_omitted_field_changes_nothing():
    Vendor.objects.update(blocked=True)
    given = [("V1", "Acme AG", None), ("V2", "First", True), ("V2", "Last", None)]
    staged(*(StagedVendor(account=account, name=name, blocked=blocked) for account, name, blocked in given))
    assert post_rows("vendors")["posted"] == {}
    assert list(Vendor.objects.order_by("account").values_list("name", "blocked")) == [
        ("Acme AG", True),
        ("Last", True),
    ]


@pytest.mark.parametrize(
    "harm",
    [
        lambda: VendorTransaction.objects.all().delete(),
        lambda: VendorTransaction.objects.update(amount=11),
        lambda: StagedInvoice.objects.update(status="error"),
        lambda: StagedInvoice.objects.update(status="in_processing"),
    ],
)
def test_verify_fails_when_ledger_and_rows_disagree(harm):
    staged(invoice())
    post_rows("vendor-invoices")
    harm()
    with pytest.raises(CommandError):
        command("batch_verify")


def test_a_name_comes_before_an_account_that_is_spaced_otherwise():
    Vendor.objects.bulk_create([Vendor(account="ABC", name="Other"), Vendor(account="V2", name="A B C")])
    staged(invoice("1", "A B C"), invoice("2", "abc"), invoice("3", "V 2"))
    post_rows("vendor-invoices")
    assert list(VendorTransaction.objects.order_by("source").values_list("vendor__account", flat=True)) == [
        "V2",
        "ABC",
        "V2",
    ]


def test_a_duplicate_that_was_let_through_stops_a_further_one():
    def another():
        [row] = staged(invoice())
        post_rows("vendor-invoices")
        return codes(row)

    staged(invoice(duplicate_allowed=True), invoice(duplicate_allowed=True))
    post_rows("vendor-invoices")
    first, second = (VendorTransaction.objects.filter(pk=one.pk) for one in VendorTransaction.objects.order_by("pk"))
    assert another() == ["DUPLICATE_INVOICE"]
    reverse(first, date(2026, 4, 1), "Wrong", by=PROGRAM)
    assert another() == ["DUPLICATE_INVOICE"]
    with pytest.raises(ValidationError, match="before its posting"):
        reverse(second, date(2026, 3, 1), "Wrong", by=PROGRAM)
    reverse(second, date(2026, 4, 1), "Wrong", by=PROGRAM)
    assert another() == []


def test_another_posting_date_keeps_a_duplicate_let_through():
    ClosedPeriod.objects.create(**MARCH)
    staged(invoice(posting_date=date(2026, 4, 1)), invoice(duplicate_allowed=True))
    post_rows("vendor-invoices")
    mending.repost(KIND, KIND.rows, changes={"posting_date": date(2026, 4, 2)}, by=PROGRAM)
    run_waiting_jobs()
    assert VendorTransaction.objects.count() == 2


def test_two_twins_that_are_reversed_at_once_free_their_number(transactional_db):
    staged(invoice(), invoice(duplicate_allowed=True))
    post_rows("vendor-invoices")
    holder, twin = (VendorTransaction.objects.filter(holds_number=holds, reverses=None) for holds in (True, False))
    with transaction.atomic():
        reverse(twin, date(2026, 4, 1), "Wrong", by=PROGRAM)
        other = in_thread(reverse, holder, date(2026, 4, 1), "Wrong", by=PROGRAM)
        until_blocked()
    other.result()
    staged(invoice())
    assert post_rows("vendor-invoices")["posted"] == {"EUR": "10.00"}


def test_a_period_cannot_be_closed_while_a_chunk_is_posting_into_it(transactional_db):
    staged(invoice())
    with transaction.atomic():
        KIND.code.post_many(KIND.rows)
        closing = in_thread(ClosedPeriod.objects.create, **MARCH)
        until_blocked()
    assert closing.result()


def test_a_chunk_waits_for_a_period_that_is_being_closed_and_posts_nothing_into_it(transactional_db):
    [row] = staged(invoice())
    with transaction.atomic():
        ClosedPeriod.objects.create(**MARCH)
        posting = in_thread(post_rows, "vendor-invoices")
        until_blocked()
    assert (posting.result()["posted"], codes(row)) == ({}, ["PERIOD_CLOSED"])


def test_a_row_that_is_posted_while_a_discard_waits_for_it_stays_posted(transactional_db):
    staged(invoice())
    with transaction.atomic():
        KIND.rows.update(status="processed")
        discarding = in_thread(
            mending.discard, KIND, KIND.rows.filter(status="to_be_processed"), "Too late", by=PROGRAM
        )
        until_blocked()
    assert (discarding.result().done, StagedInvoice.objects.get().status) == (0, "processed")
