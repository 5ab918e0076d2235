"""Numbers that lost their zeros, and texts in Unicode's two forms."""

from datetime import date

import pytest

from batchjobs.kit.actors import PROGRAM
from staging import mending
from staging.api import import_file
from staging.kinds import kinds
from staging.ledger import reversal
from staging.ledger.models import StagedInvoice, StagedVendor, Vendor, VendorTransaction
from staging.testing import errors_of, post_rows
from tests.builders import codes, invoice, run_waiting_jobs, staged

pytestmark = pytest.mark.usefixtures("vendor")
COMPOSED, DECOMPOSED = "M\u00fcller", "Mu\u0308ller"


def posted(*arguments, **fields):
    [row] = staged(invoice(*arguments, **fields))
    post_rows("vendor-invoices")
    return row


@pytest.mark.parametrize(("first", "second"), [("00042", "42"), ("42", "042"), ("INV-0042", "inv 42")])
def test_the_same_invoice_but_for_leading_zeros_is_a_possible_duplicate(first, second):
    posted(first)
    [(code, message)] = errors_of(posted(second))
    assert code == "POSSIBLE_DUPLICATE" and first in message
    assert codes(posted(first)) == ["DUPLICATE_INVOICE"]


@pytest.mark.parametrize(
    "other", [{"amount": "10.01"}, {"currency": "USD"}, {"amount": "-10"}, {"number": "402"}, {"number": "B42"}]
)
def test_any_other_difference_makes_another_invoice(other):
    posted("042")
    assert codes(posted(**{"number": "42"} | other)) == []


def test_within_a_file_the_first_line_posts(file):
    lines = [f"V1,{number},2026-03-02,1.00,EUR" for number in ("42", "00042", "42")]
    problems = import_file("vendor-invoices", file(*lines))["problems"]
    assert [(each["line"], each["code"]) for each in problems] == [(3, "POSSIBLE_DUPLICATE"), (4, "DUPLICATE_INVOICE")]


def test_one_that_is_let_through_guards_its_number_and_takes_over_after_a_reversal():
    first, second = posted("0042"), posted("42")
    mending.repost(
        kinds["vendor-invoices"],
        StagedInvoice.objects.filter(pk=second.pk),
        changes={"duplicate_allowed": True},
        by=PROGRAM,
    )
    run_waiting_jobs()
    assert VendorTransaction.objects.count() == 2
    assert codes(posted("42", amount="99")) == ["DUPLICATE_INVOICE"]
    reversal.reverse(VendorTransaction.objects.filter(source=first), date(2026, 4, 1), "Twice after all", by=PROGRAM)
    assert codes(posted("042")) == ["POSSIBLE_DUPLICATE"]


@pytest.mark.parametrize(("stored", "sent"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_a_stored_vendor_is_found_in_either_form(file, stored, sent):
    Vendor.objects.create(account=stored, name=f"{stored} GmbH")
    import_file("vendor-invoices", file(f"{sent} GmbH,{sent},2026-03-02,1.00,EUR"), create_vendors=True)
    post_rows("vendor-invoices")
    assert codes(posted(stored, sent)) == ["DUPLICATE_INVOICE"]
    staged(StagedVendor(account=sent, name="Renamed"))
    post_rows("vendors")
    assert list(Vendor.objects.exclude(account="V1").values_list("account", "name")) == [(stored, "Renamed")]
