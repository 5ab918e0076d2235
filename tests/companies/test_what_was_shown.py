"""An approver sees in full what will take effect, and everyone who had a hand in it hears the outcome."""

from decimal import Decimal

import pytest

from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.models import Alert, AuditEntry
from staging import decisions, mending
from staging.api import import_file
from staging.ledger.models import StagedInvoice
from staging.models import Approval, Import
from staging.testing import post_rows
from tests.builders import command, invoice, run_waiting_jobs, staged
from tests.companies.models import StagedClaim
from tests.companies.test_companies import upload
from tests.companies.test_four_eyes import INVOICES, KIND, page_of
from tests.web.sample import url

pytestmark = pytest.mark.usefixtures("four_eyes", "vendor")
LINE = "V1,1,2026-03-02,10.00,EUR"


def told(user):
    return list(Alert.objects.filter(user=user, read_at=None).order_by("pk").values_list("subject", flat=True))


def statuses():
    return list(Approval.objects.order_by("pk").values_list("status", flat=True))


def test_a_long_value_of_a_corrected_export_is_shown_whole(clerk, manager, browser, tmp_path):
    text = "x" * 300 + " DE02120300000000202051 " + "y" * 300
    staged(invoice(vendor="V9", description=text)), post_rows(INVOICES)
    (path := tmp_path / "export.csv").write_text(command("staging_export", INVOICES).replace("202051", "999999"))
    command("staging_import", INVOICES, path, "--user", clerk)
    assert f"{text} {text.replace('202051', '999999')}" in page_of(browser(manager)).text


def test_a_bulk_change_shows_each_rows_number_amount_and_link_and_both_totals(clerk, manager, browser):
    first, _ = staged(invoice("R-17", "V9", "12.50"), invoice("R-18", "V9", "7.50"))
    post_rows(INVOICES), mending.change(KIND, KIND.rows, "currency", "USD", by=Actor.of(clerk))
    page = page_of(browser(manager))
    assert "Total before: 20.00 EUR . Total after: 20.00 USD" in page.text
    assert "V9, R-17 12.50 EUR currency EUR USD" in page.text
    assert url(StagedInvoice, "change", first.pk) in page.links()


def test_every_row_of_a_large_change_is_on_some_page(clerk, manager, browser, monkeypatch):
    monkeypatch.setattr("staging.admin.approvals.CHANGES_ON_A_PAGE", 2)
    staged(*(invoice(f"R-{number}", "V9") for number in range(3))), post_rows(INVOICES)
    mending.change(KIND, KIND.rows, "vendor", "V1", by=Actor.of(clerk))
    assert "R-2" in page_of(browser(manager)).follow("Next").text


@pytest.mark.parametrize("inline_bytes", [10**6, 1])
def test_a_file_that_is_refused_when_it_is_read_again_is_not_approved(
    clerk, manager, browser, file, settings, inline_bytes
):
    import_file(INVOICES, path := file(LINE), user="clerk")
    page = page_of(browser(manager))
    decisions.approve(Approval.objects.get(source_import=import_file(INVOICES, path, again=True)["import"]).pk, manager)
    settings.STAGING = settings.STAGING | {"INLINE_BYTES": inline_bytes}
    assert "You have approved" not in page.press("Approve").text
    run_waiting_jobs()
    assert (statuses(), StagedInvoice.objects.count()) == (["lapsed", "approved"], 1)
    assert AuditEntry.objects.filter(action="approved").count() == 1
    assert "refused when it was read again" in page.again().text
    assert told(clerk)[-1].endswith("has lapsed")


def test_a_proposal_lapses_when_its_row_is_discarded(failed, clerk, manager):
    mending.correct(KIND, failed.pk, {"vendor": "V1"}, by=Actor.of(clerk))
    mending.discard(KIND, KIND.rows, "Not ours", by=PROGRAM)
    assert (statuses(), told(manager), len(told(clerk))) == (["lapsed"], [], 1)


def test_a_proposal_that_fails_as_it_is_made_lapses(clerk, manager, browser, file):
    command("staging_approve", import_file("claims", claim(file))["import"], "--user", manager), post_rows("claims")
    taxi, _ = (row := StagedClaim.objects.get()).lines.order_by("pk")
    browser(clerk)(url(StagedClaim, "change", row.pk)).press("Save", **{f"line{taxi.pk}-amount": "5.00"})
    page = page_of(browser(manager))
    taxi.delete()
    assert ("It is not approved" in page.press("Approve").text, statuses()[-1]) == (True, "lapsed")


@pytest.mark.parametrize("is_stale", [False, True])
def test_a_second_correction_starts_from_the_first(failed, clerk, manager, person, browser, is_stale):
    address, other = url(StagedInvoice, "change", failed.pk), person("other", "Finance manager")
    second = browser(other)(address)
    browser(manager)(address).press("Save", vendor="V1")
    if is_stale:
        second = second.press("Save", amount="12.50")
        assert "manager has since proposed to change vendor from “V9” to “V1”" in second.text
        assert statuses() == ["waiting"]
    (second if is_stale else second.again()).press("Save", amount="12.50")
    assert (statuses(), told(manager)) == (
        ["withdrawn", "waiting"],
        [f"other has withdrawn {Approval.objects.first()}"],
    )
    assert "Approve" not in page_of(browser(manager)).buttons()
    page_of(browser(person("third", "Finance manager"))).press("Approve")
    assert StagedInvoice.objects.values_list("vendor", "amount").get() == ("V1", Decimal("12.5"))


def claim(file):
    return file("A,1,Taxi,-5.00", "A,1,Hotel,80.00", header="company,number,text,amount")


def test_a_second_correction_keeps_the_first_ones_changed_added_and_removed_lines(clerk, manager, browser, file):
    command("staging_approve", import_file("claims", claim(file))["import"], "--user", manager), post_rows("claims")
    taxi, hotel = (row := StagedClaim.objects.get()).lines.order_by("pk")
    first = {f"line{taxi.pk}-amount": "5.00", "_remove": hotel.pk, "new0-text": "Train", "new0-amount": "30.00"}
    page = browser(clerk)(url(StagedClaim, "change", row.pk)).press("Save", **first)
    page.press("Save", **{"new0-text": "Bus", "new0-amount": "2.00"})
    page_of(browser(manager)).press("Approve")
    assert list(row.lines.order_by("pk").values_list("text", "amount")) == [("Taxi", 5), ("Train", 30), ("Bus", 2)]


def test_taking_a_proposed_value_back_withdraws_the_proposal(failed, clerk, browser):
    browser(clerk)(url(StagedInvoice, "change", failed.pk)).press("Save", vendor="V1").press("Save", vendor="V9")
    assert statuses() == ["withdrawn"]


@pytest.mark.parametrize(("answer", "status"), [("Approve", "staged"), ("Reject", "rejected")])
def test_the_uploader_and_the_confirmer_both_hear_the_outcome(clerk, manager, person, browser, file, answer, status):
    confirmer = person("other", "Finance")
    browser(confirmer)(upload(browser(clerk), file(LINE), INVOICES).url).press("Confirm and post now")
    if answer == "Reject":
        assert "why you reject" in page_of(browser(manager)).press(answer).text
    page_of(browser(manager)).press(answer, comment="Seen")
    assert (len(told(clerk)), told(clerk), Import.objects.get().status) == (1, told(confirmer), status)
    assert status.capitalize() in browser(clerk)(url(Import, "changelist")).page.select_one("#result_list").text
