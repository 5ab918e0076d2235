"""Which lines make one voucher, and which vouchers are the same."""

from datetime import date

import pytest

from batchjobs.kit.actors import PROGRAM
from staging import mending
from staging.checks import check_settings
from staging.kinds import kinds
from staging.ledger.models import ClosedPeriod, Voucher
from staging.testing import errors_of, post_rows
from tests.builders import codes, run_waiting_jobs
from tests.documents.vouchers import entries, staged_vouchers, voucher

JOURNALS = kinds["journals"]


def halves(first, second):
    """Two pairs of lines, each of which balances."""
    return [f"{header},{sides}," for header in (first, second) for sides in ("1000,10,", "4000,,10")]


@pytest.mark.parametrize("order", [1, -1])
def test_lines_that_leave_out_the_journal_belong_to_the_voucher_that_names_it(journal, order):
    assert journal(*halves("GL,51,2026-03-02", ",51,2026-03-02")[::order])["rows"] == 1
    post_rows("journals")
    assert list(Voucher.objects.values_list("journal", "amount")) == [("GL", 20)]


@pytest.mark.parametrize(
    "second", [",51,2026-03-03", "GL,051,2026-03-02", "gl,51,2026-03-02"], ids=["date", "zeros", "case"]
)
def test_a_voucher_whose_halves_differ_is_held_whole(journal, second):
    assert journal(*halves("GL,51,2026-03-02", second))["errors"] == 1
    post_rows("journals")
    assert entries() == []


def test_a_line_that_could_be_of_two_journals_holds_both(journal):
    journal(*halves("GL,51,2026-03-02", "AP,51,2026-03-02"), ",51,2026-03-02,1000,0,,", *voucher(52))
    post_rows("journals")
    assert list(Voucher.objects.values_list("number", flat=True)) == ["52"]
    assert "state it on every line" in errors_of(staged_vouchers()[0])[0][1]


def test_journals_that_are_named_on_every_line_keep_their_vouchers_apart(journal):
    assert journal(*halves("GL,51,2026-03-02", "AP,51,2026-03-02"), ",52,2026-03-02,1000,0,,")["rows"] == 3


def test_a_number_can_be_used_once_in_each_year(journal):
    journal(*voucher("0001", day="2024-12-31"), *voucher("0001", day="2025-01-01"))
    journal(*voucher("1", day="2025-12-31"))
    journal(*voucher("1", day="2026-01-01"))
    post_rows("journals")
    assert list(map(codes, staged_vouchers())) == [[], [], ["DUPLICATE_VOUCHER"], []]


def test_the_project_says_when_its_year_begins_and_may_change_that(journal, settings):
    journal(*voucher(1, day="2026-02-01"))
    post_rows("journals")
    settings.STAGING = settings.STAGING | {"FINANCIAL_YEAR_STARTS": "04-06"}
    for day in ("2025-04-06", "2026-04-05", "2025-04-05", "2026-04-06"):
        journal(*voucher(1, day=day))
    post_rows("journals")
    assert [row.status for row in staged_vouchers()[1:]] == ["error", "error", "processed", "processed"]


@pytest.mark.parametrize("start", ["02-29", "4", 4, "13-01", "0401"])
def test_a_year_must_begin_on_a_day_that_every_year_has(settings, start):
    settings.STAGING = settings.STAGING | {"FINANCIAL_YEAR_STARTS": start}
    assert [message.id for message in check_settings()] == ["staging.E006"]


@pytest.mark.parametrize("moved_first", [False, True])
def test_a_copy_is_a_duplicate_though_one_of_the_two_was_moved_out_of_a_closed_year(journal, moved_first):
    def post(*, moved):
        journal(*voucher(7, day="2025-12-30"), again=True)
        if moved:
            ClosedPeriod.objects.create(start=date(2025, 12, 1), end=date(2025, 12, 31))
        post_rows("journals")
        if moved:
            mending.repost(JOURNALS, JOURNALS.rows, changes={"posting_date": date(2026, 1, 2)}, by=PROGRAM)
            run_waiting_jobs()
            ClosedPeriod.objects.all().delete()

    post(moved=moved_first)
    post(moved=not moved_first)
    assert list(map(codes, staged_vouchers())) == [[], ["DUPLICATE_VOUCHER"]]
