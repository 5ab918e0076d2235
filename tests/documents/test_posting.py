from datetime import date

import pytest
from django.core.exceptions import ImproperlyConfigured

from batchjobs.kit.actors import PROGRAM
from batchjobs.monitoring.verify import broken_guarantees
from staging.api import DocumentKind, RowError, register
from staging.errors.causes import causes_of
from staging.kinds import documents, kinds
from staging.ledger import reversal
from staging.ledger.models import Account, ClosedPeriod, LedgerEntry, StagedAccount, StagedVoucher, Voucher
from staging.ledger.trial_balance import trial_balance
from staging.posting.start import start_posting
from staging.testing import errors_of, post_rows, result_of
from tests.builders import codes, run_waiting_jobs, staged
from tests.documents.vouchers import entries, staged_vouchers, voucher
from tests.shop.models import StagedPayment
from tests.webshop.models import Order, OrderLine, StagedOrder, StagedOrderLine

JOURNALS = kinds["journals"]


@pytest.mark.parametrize("strategy", ["top-picking", "bundling", "individual"])
def test_each_strategy_posts_whole_vouchers(journal, strategy):
    journal(*(line for number in range(1, 10) for line in voucher(number, 10, 9 if number == 5 else 10)))
    start_posting(JOURNALS, strategy=strategy, threads=3, by=PROGRAM)
    run_waiting_jobs()
    assert (Voucher.objects.count(), len(entries()), broken_guarantees()) == (8, 16, [])


def test_a_voucher_gets_all_its_reasons_at_once(journal):
    journal(*voucher("007"))
    post_rows("journals")
    ClosedPeriod.objects.create(start=date(2026, 1, 1), end=date(2026, 1, 31))
    journal("gl,7,2026-01-05,77,10,,", "gl,7,,9,,4,", "gl,7,,77,,5.50,")
    post_rows("journals")
    assert [f"{code} {message[:38]}" for code, message in errors_of(staged_vouchers()[1])] == [
        "ACCOUNT_NOT_FOUND Line 2: Account 77 not found",
        "ACCOUNT_BLOCKED Line 3: Account 9 is blocked",
        "ACCOUNT_NOT_FOUND Line 4: Account 77 not found",
        "UNBALANCED The debits are 10.00 and the credits 9",
        "PERIOD_CLOSED The posting date 2026-01-05 lies in th",
        "DUPLICATE_VOUCHER Voucher 7 of journal gl has been poste",
    ]
    assert {(each.tally.rows, each.tally.amounts) for each in causes_of(JOURNALS, 50, by=PROGRAM)} == {(1, "10.00 EUR")}
    assert len(entries()) == 2


@pytest.mark.parametrize(
    ("header", "lines", "code"),
    [
        ({}, [("1000", 10, None), ("9", None, 10)], "ACCOUNT_BLOCKED"),
        ({}, [("1000", 10, None), ("77", None, 10)], "ACCOUNT_NOT_FOUND"),
        ({}, [("1000", 10, None), ("4000", None, 10), ("4000", None, None)], "INVALID_VALUE"),
        ({}, [], "INVALID_VALUE"),
        ({"currency": ""}, [("1000", 10, None), ("4000", None, 10)], "INVALID_VALUE"),
        ({"posting_date": date(2026, 1, 1)}, [("1000", 10, None), ("4000", None, 10)], "PERIOD_CLOSED"),
        ({"posting_date": date(2026, 1, 31)}, [("1000", 10, None), ("4000", None, 10)], "PERIOD_CLOSED"),
    ],
)
def test_any_one_fault_keeps_a_balanced_voucher_out(header, lines, code):
    ClosedPeriod.objects.create(start=date(2026, 1, 1), end=date(2026, 1, 31))
    sound = {"journal": "GL", "voucher": "1", "posting_date": date(2026, 2, 1), "currency": "EUR"}
    row = StagedVoucher.objects.create(**sound | header)
    for account, debit, credit in lines:
        row.lines.create(account=account, debit=debit, credit=credit)
    assert (post_rows("journals")["errors"], Voucher.objects.count(), entries()) == ({code: 1}, 0, [])


def test_of_two_vouchers_with_one_number_in_a_chunk_one_posts(journal):
    journal(*voucher(1), *voucher(2))
    journal(*voucher(2, 5), *(line.replace("GL", "BANK") for line in voucher(2)))
    assert post_rows("journals")["errors"] == {"DUPLICATE_VOUCHER": 1}


def test_a_document_that_fails_on_its_last_line_leaves_nothing(orders):
    orders("1,Orla,BOX,1,1.00", "2,Wren,BOX,1,1.00", "1,,GLUE,1,1.00")
    post_rows("orders")
    first, second = StagedOrder.objects.order_by("pk")
    assert errors_of(first) == [("ITEM_NOT_FOUND", "Line 4: Item GLUE not found")]
    assert (result_of(first), result_of(second)) == (None, {"number": f"SO-{Order.objects.get().pk}"})
    assert (OrderLine.objects.count(), broken_guarantees()) == (1, [])
    assert list(kinds["orders"].code.postings(second)) == [Order.objects.get()]


def test_a_line_made_by_a_program_is_named_by_its_place():
    order = StagedOrder.objects.create(reference="1", customer="Orla")
    assert "orders: documents with no lines" in broken_guarantees()[0]
    for item in ("BOX", "GLUE"):
        order.lines.create(item=item, quantity=1, amount=1)
    post_rows("orders")
    assert errors_of(order) == [("ITEM_NOT_FOUND", "Line 2: Item GLUE not found")]


def test_a_chunk_is_bounded_by_its_lines_and_a_large_document_comes_alone(journal, monkeypatch):
    sizes, post_many = [], JOURNALS.code.post_many
    monkeypatch.setattr(documents, "LINES_IN_A_CHUNK", 10)
    monkeypatch.setattr(
        JOURNALS.code, "post_many", lambda rows: sizes.append(JOURNALS.count_lines(rows)) or post_many(rows)
    )
    journal(*(line for number in range(1, 41) for line in voucher(number) * (15 if number == 20 else 1)))
    assert post_rows("journals")["status"]["processed"] == 40
    assert sorted(sizes)[-2:] == [10, 30]


def test_a_reversal_swaps_the_sides_once_and_frees_the_number(journal):
    journal(*voucher(1))
    post_rows("journals")
    assert [reversal.reverse(Voucher.objects.all(), date(2026, 4, 1), "Wrong", by=PROGRAM).done for _ in range(2)] == [
        1,
        0,
    ]
    assert entries()[2:] == [("1000", 0, 10), ("4000", 10, 0)]
    [cash, _, total] = trial_balance(date(2026, 4, 1), date(2026, 4, 30))["EUR"]
    assert (cash.opening, cash.credit, cash.closing, total.debit, total.credit) == (10, 10, 0, 10, 10)
    journal(*voucher(1, 7))
    assert (post_rows("journals")["posted"], broken_guarantees()) == ({"EUR": "7.00"}, [])


def test_verify_finds_half_a_voucher(journal):
    journal(*voucher(1), *voucher(1, 0))
    post_rows("journals")
    LedgerEntry.objects.filter(debit=0, credit=0).delete()
    assert "another number of entries" in " ".join(broken_guarantees())
    LedgerEntry.objects.filter(credit=10).delete()
    assert "do not add up" in " ".join(broken_guarantees())


def test_accounts_are_created_or_updated_and_an_empty_field_changes_nothing():
    staged(
        StagedAccount(number="9", name="Old"),
        StagedAccount(number="9", name="New"),
        StagedAccount(number="5"),
        StagedAccount(number="9"),
    )
    post_rows("accounts")
    assert sorted(Account.objects.filter(number__in="59").values_list("name", "blocked")) == [
        ("", False),
        ("New", True),
    ]


@pytest.mark.parametrize(
    ("opted_in", "returned", "kept"),
    [(False, {"n": 1}, None), (True, {"n": 1}, {"n": 1}), (True, {"n": object()}, None), (True, "\0", None)],
)
def test_a_flat_kinds_result_is_kept_if_it_opts_in_and_never_fails_the_row(monkeypatch, opted_in, returned, kept):
    monkeypatch.setattr(kinds["payments"], "has_results", opted_in)
    monkeypatch.setattr(kinds["payments"].code, "post", lambda row: returned)
    [row] = staged(StagedPayment(payee="Orla", amount=1))
    assert (post_rows("payments")["status"]["processed"], result_of(row)) == (1, kept)


def test_post_many_returns_results_beside_reasons(journal, monkeypatch):
    journal(*voucher(1), *voucher(2))
    first, second = staged_vouchers()
    verdicts = {first.pk: {"number": 7}, second.pk: [RowError("NO", "No")]}
    monkeypatch.setattr(JOURNALS.code, "post_many", lambda rows: {row.pk: verdicts[row.pk] for row in rows})
    post_rows("journals")
    assert (result_of(first), codes(first), codes(second)) == ({"number": 7}, [], ["NO"])


@pytest.mark.parametrize(
    ("members", "mistake"),
    [
        ({"line_model": Order}, "StagedLine"),
        ({"key": ("item",)}, "key"),
        ({"money": "item"}, "DecimalField"),
        ({"model": StagedPayment}, "ForeignKey"),
    ],
)
def test_a_mistaken_kind_is_refused_with_the_cause(members, mistake):
    sound = {"name": "x", "model": StagedOrder, "line_model": StagedOrderLine, "key": ("reference",), "post": print}
    with pytest.raises(ImproperlyConfigured, match=mistake):
        register(type("Mistaken", (DocumentKind,), sound | members))
