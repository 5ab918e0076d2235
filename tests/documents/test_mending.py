import csv
import io

import pytest
from django.core.exceptions import ValidationError

from batchjobs.kit.actors import PROGRAM
from batchjobs.monitoring.verify import broken_guarantees
from staging import mending
from staging.api import import_file
from staging.kinds import kinds
from staging.ledger.models import LedgerEntry, StagedVoucher, Voucher
from staging.models import Import, RowEvent
from staging.testing import errors_of, post_rows
from tests.builders import command, run_waiting_jobs
from tests.documents.vouchers import entries, staged_vouchers, voucher
from tests.web.sample import url

JOURNALS = kinds["journals"]


@pytest.fixture
def failed(journal):
    """A voucher with an unknown account on line 3, and a line 4 that unbalances it."""
    journal("GL,1,2026-03-02,1000,10,,", "GL,1,,77,,8,", "GL,1,,4000,,5,")
    post_rows("journals")
    [row] = staged_vouchers()
    return row, [line.pk for line in row.lines.all()]


@pytest.fixture
def page(tab_of):
    return lambda row, query="", role="Finance": tab_of(role)(url(StagedVoucher, "change", row.pk) + query)


def test_lines_are_changed_added_and_removed_and_re_posted_once(failed, page):
    row, (_, second, third) = failed
    tab = page(row)
    assert [line["id"] for line in tab.page.select("tr.bj-bad[id]")] == ["line-3"]
    assert [cell.text for cell in tab.page.select("tr[id] [data-running]")] == ["10.00", "2.00", "-3.00"]
    typed = {f"line{second}-account": "4000", "_remove": third, "new1-account": "4000", "new1-credit": "2"}
    for _ in range(2):
        tab.press("Save and re-post", **typed)
    run_waiting_jobs()
    assert (entries(), broken_guarantees()) == ([("1000", 10, 0), ("4000", 0, 8), ("4000", 0, 2)], [])
    assert RowEvent.objects.get(action="corrected").changes == {
        "line 3: account": ["77", "4000"],
        "line 4, removed: account": ["4000", ""],
        "line 4, removed: credit": ["5.00", ""],
        "new line 1: account": ["", "4000"],
        "new line 1: credit": ["", "2.00"],
    }
    assert "Line 3: account: “77” → “4000”" in page(row).text


def test_a_stale_tab_undoes_no_colleagues_correction(failed, page):
    row, (first, second, _) = failed
    stale = page(row)
    page(row, role="Finance manager").press("Save", **{f"line{first}-debit": "13", "_remove": second})
    assert "corrected since you saw it" in stale.press("Save", **{"new0-account": "1000", "new0-debit": "3"}).text
    assert [line.debit for line in row.lines.all()] == [13, None]
    assert (Import.objects.get().corrections, broken_guarantees()) == ({"EUR": "3.00"}, [])


@pytest.mark.parametrize(
    ("typed", "refusal"),
    [
        ({"new0-debit": "1"}, "See the lines below"),
        ({"new0-account": "1", "new0-debit": "0.001"}, "more decimals"),
        ({"currency": "XX"}, "not a currency"),
    ],
)
def test_a_bad_correction_saves_nothing(failed, page, typed, refusal):
    row, ids = failed
    assert refusal in page(row).press("Save", **typed, _remove=ids[0]).text
    assert (row.lines.count(), RowEvent.objects.count()) == (3, 0)


def test_the_last_line_cannot_be_removed(failed, page):
    assert "needs a line" in page(failed[0]).press("Save", _remove=failed[1]).text


def test_an_unread_line_holds_the_document_until_it_is_corrected_even_after_a_restore(journal, page):
    journal("GL,1,2026-03-02,1000,ten,,", "GL,1,,4000,,10,")
    [row] = staged_vouchers()
    mending.discard(JOURNALS, JOURNALS.rows, "Oops", by=PROGRAM)
    mending.restore(JOURNALS, JOURNALS.rows, by=PROGRAM)
    assert "must be corrected first" in mending.repost(JOURNALS, JOURNALS.rows, by=PROGRAM).in_words("")
    assert "It came as “ten”" in (tab := page(row)).text
    tab.press("Save and re-post", **{f"line{row.lines.first().pk}-debit": "10"})
    run_waiting_jobs()
    assert (len(entries()), broken_guarantees()) == (2, [])


def test_a_large_document_is_paged_and_its_faulty_lines_are_found(journal, page):
    journal(*voucher(1) * 300, "GL,1,,77,0,0,")
    post_rows("journals")
    tab = page(row := staged_vouchers()[0])
    assert (len(tab.page.select("tr[id]")), "Page 1 of 13" in tab.text) == (50, True)
    assert page(row, "?line=333").page.select("#line-333")
    tab.follow("Only the lines at fault").press("Save and re-post", **{f"line{row.lines.last().pk}-account": "1000"})
    run_waiting_jobs()
    assert len(entries()) == 601


def corrected_export(tmp_path, change):
    lines = list(csv.DictReader(io.StringIO(command("staging_export", "journals"))))
    change(lines)
    with (path := tmp_path / "export.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, lines[0])
        writer.writeheader()
        writer.writerows(lines)
    return path


def test_an_export_is_corrected_and_uploaded(failed, tmp_path):
    def change(lines):
        assert [line["error_codes"] for line in lines] == ["UNBALANCED", "ACCOUNT_NOT_FOUND", ""]
        lines.append(lines[2] | {"staged_line_id": "", "credit": "2"})
        lines[1]["account"], lines[2]["remove_line"] = "4000", "yes"
        for line in lines:
            line["posting_date"] = "2026-04-01"

    assert import_file("journals", corrected_export(tmp_path, change))["mended"] == 1
    mending.repost(JOURNALS, JOURNALS.rows, by=PROGRAM)
    run_waiting_jobs()
    assert (entries(), broken_guarantees()) == ([("1000", 10, 0), ("4000", 0, 8), ("4000", 0, 2)], [])
    assert str(Voucher.objects.get().posting_date) == "2026-04-01"


def test_an_export_as_it_came_changes_nothing(failed, tmp_path):
    command("staging_export", "journals", "--output", path := tmp_path / "export.xlsx")
    assert (import_file("journals", path)["mended"], RowEvent.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: lines.pop(), "lacks 1 of its lines"),
        (lambda lines: lines.append(lines[0]), "there twice"),
        (lambda lines: lines[0].update(posting_date="2026-04-01"), "the same on each"),
        (lambda lines: lines[0].update(staged_row_id=""), "no staged_row_id"),
    ],
)
def test_an_export_whose_meaning_is_unclear_is_refused(failed, tmp_path, change, cause):
    with pytest.raises(ValidationError, match=cause):
        import_file("journals", corrected_export(tmp_path, change))


def test_the_trial_balance_leads_to_the_entries_and_to_the_files_line(journal, tab_of):
    journal(*voucher(1, 7, day="2025-12-31"), *voucher(2))
    post_rows("journals")
    balance = tab_of("Auditor")(url(LedgerEntry, "changelist")).follow("Trial balance")
    assert "4000 -7.00 0.00 10.00 -17.00 All accounts 0.00 10.00 10.00 0.00" in balance.text
    source = balance.follow("4000").follow("Line 5")
    assert source.page.select_one("#line-5").get_text(" ").split()[:3] == ["5", "4000", "10.00"]


def test_only_a_manager_reverses_a_voucher(journal, tab_of):
    journal(*voucher(1))
    post_rows("journals")
    assert "reverse" not in tab_of("Finance")(url(Voucher, "changelist")).actions()
    question = tab_of("Finance manager")(url(Voucher, "changelist")).act("reverse")
    assert "Reversed 1 voucher" in question.press("Reverse", reason="Wrong month").text
    assert (len(entries()), errors_of(staged_vouchers()[0])) == (4, [])


def test_an_added_line_gets_a_number_of_its_own_and_the_history_keeps_each_change(journal, tab_of):
    journal("GL,1,2026-03-02,1000,10,,", "GL,1,,4000,,5,")
    post_rows("journals")
    [row] = staged_vouchers()
    page = tab_of("Finance")(url(row)).press("Save", **{"new0-account": "4000", "new0-credit": "1"})
    assert [cell.text for cell in page.page.select("#lines tr[id] > th")] == ["2", "3", "4"]
    _, second, added = row.lines.all()
    page.press("Save", **{f"line{second.pk}-credit": "6", f"line{added.pk}-credit": "4"})
    assert RowEvent.objects.last().changes == {"line 3: credit": ["5.00", "6.00"], "line 4: credit": ["1.00", "4.00"]}


def test_the_second_of_two_people_sees_the_first_ones_corrections_and_can_go_on(failed, tab_of):
    row, (first, second, third) = failed
    stale = tab_of("Finance")(url(row))
    tab_of("Finance manager")(url(row)).press("Save", **{f"line{second}-account": "4000", f"line{third}-credit": "3"})
    told = stale.press("Save and re-post", **{f"line{third}-credit": "2"})
    assert (
        "finance-manager changed line 3: account from “77” to “4000”, line 4: credit from “5.00” to “3.00”" in told.text
    )
    shown = {field["name"]: field.get("value") for field in told.page.select("#lines input")}
    assert (shown[f"line{second}-account"], shown[f"line{third}-credit"]) == ("4000", "2")
    assert RowEvent.objects.count() == 1
    told.press("Save and re-post")
    run_waiting_jobs()
    assert entries() == [("1000", 10, 0), ("4000", 0, 8), ("4000", 0, 2)]


def test_add_the_account_opens_a_form_with_that_account(journal, tab_of):
    journal("GL,1,2026-03-02,77,10,,", "GL,1,,88,,10,")
    post_rows("journals")
    for page in (url(staged_vouchers()[0]), "/admin/staging/errorentry/causes/"):
        links = [link for link in tab_of("Finance")(page).links() if "account/add" in link]
        assert [tab_of("Finance")(link).page.select_one("#id_number")["value"] for link in links] == ["77", "88"]
