"""A marker goes through every route, is erased, and is then searched for everywhere."""

from datetime import date

import pytest
import xlsxwriter
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError
from django.db import models
from django.utils import timezone

from batchjobs.api import BatchHeader, control_job
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.models import AuditEntry, Client, Delivery, RunFile
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.testing import run_job, run_task
from staging import mending
from staging.api import ERASED, Kind, register
from staging.erasing import copies
from staging.erasing.scrubber import Scrubber
from staging.http.receiving import Message, receive
from staging.imports import lifecycle
from staging.imports.options import ImportOptions
from staging.kinds import kinds
from staging.ledger.models import Account, StagedVoucher
from staging.models import Approval, ErrorEntry, Import, Subscription
from staging.posting import notices
from staging.testing import post_rows, stage_file
from tests.builders import command, job_of
from tests.erasing.models import Debit, StagedDebit, StagedPayrollLine
from tests.erasing.payer import HEADER, IBAN, NAME, OLD_NAME, places_with_a_marker

pytestmark = pytest.mark.django_db


def test_a_marker_that_went_through_every_route_is_found_nowhere(
    debits, erase, settings, tmp_path_factory, admin_user, file
):
    inbox, kind, by = tmp_path_factory.mktemp("inbox"), kinds["debits"], Actor.of(admin_user)
    hook = {
        "url": "http://127.0.0.1:9/",
        "format": "slack",
        "client": "Till",
        "events": ["row.error", "row.processed", "alert", "run.ended"],
    }
    settings.BATCHJOBS = settings.BATCHJOBS | {"WEBHOOKS": {"till": hook}}
    settings.STAGING = settings.STAGING | {"INBOXES": {"bank": {"kind": "debits", "path": inbox, "settle_seconds": 0}}}
    Subscription.objects.create(user=admin_user, kind="debits")
    line = f"{NAME},{IBAN},1961-07-23"
    debits("other,Someone Else,,,5.00")
    debits(
        f"good,{line},1.00",
        f"good,{OLD_NAME},{IBAN},,1.00",
        f"bug,{line},2.00",
        "also,Bystander,,,9.00",
        group_lines=True,
    )
    debits(f"unread,{NAME},{IBAN * 3},,3.00", f"refused-1,{OLD_NAME},{IBAN},,4.00", f"refused-2,{line},4.00")
    (inbox / "a.csv").write_text(f"{HEADER}\ninbox,{line},6.00\n", encoding="utf-16")
    (inbox / "b.csv").write_text(f"who,what\n{NAME},{IBAN}\n")
    run_task("staging.inbox", params={"name": "bank"})
    sent = [
        Message(name, {"reference": name, "payer": NAME, "iban": IBAN, "amount": "7.00"})
        for name in ("http", "refused-3")
    ]
    receive(kind, Client.objects.create(name="Till", grants={"kinds": ["debits"]}), sent)
    post_rows("debits"), notices.alert_subscribers(True)
    mending.correct(
        kind, StagedDebit.objects.get(reference="refused-1").pk, {"payer": NAME}, by=by, reason=f"It is {NAME}"
    )
    with xlsxwriter.Workbook(workbook := tmp_path_factory.mktemp("upload") / "never confirmed.xlsx") as book:
        (
            (sheet := book.add_worksheet()).write_row(0, 0, HEADER.split(",")),
            sheet.write_row(1, 0, ["x", NAME, IBAN, "", 1]),
        )
    lifecycle.upload(kind, workbook, workbook.name, ImportOptions(), by=by)
    (
        run_job(job_of("shop.give", {"value": {NAME: IBAN}, "file": "letter.txt"})),
        run_job(job_of("shop.mark", {"text": NAME, "fail": True})),
    )
    debits(f"waiting,{line},8.00")
    settings.STAGING = settings.STAGING | {"APPROVAL": ["debits"]}
    mending.correct(kind, StagedDebit.objects.get(reference="refused-2").pk, {"iban": "FR76QZQZ1"}, by=by)
    lifecycle.confirm(
        lifecycle.upload(kind, file(f"late,{line},1.00", header=HEADER), "late.csv", ImportOptions(), by=by).pk,
        post=True,
        by=by,
    )
    before, amounts = places_with_a_marker(inbox), kind.totals(kind.rows)
    assert len(before) > 25, sorted(before)

    assert erase("debits", f"payer={NAME.upper()}", options=["--dry-run"])["rows"] == 9
    assert places_with_a_marker(inbox) == before
    done = erase("debits", f"payer={NAME}", reason=f"{NAME} asked")
    assert places_with_a_marker(inbox) == set()
    assert (done["rows"], done["discarded"], done["files"], done["remarks"]) == (9, 6, 1, [])
    assert (kind.totals(kind.rows), broken_guarantees(), Approval.objects.filter(status="waiting").count()) == (
        amounts,
        [],
        0,
    )
    assert sorted(Debit.objects.values_list("payer", flat=True)) == [
        "Bystander",
        "Someone Else",
        ERASED,
        ERASED,
        ERASED,
    ]
    assert list(Import.objects.exclude(parts=None)) == [Import.objects.earliest("pk")]
    entry = AuditEntry.objects.get(action="erased personal data")
    assert (entry.actor, entry.detail.startswith("[erased] asked (Personal values in 9 rows")) == ("admin", True)
    assert (mending.restore(kind, kind.rows, by=PROGRAM).done, erase("debits", "reference=good")["rows"]) == (0, 0)


# These hold names of the set-up, statuses, keys, digests, amounts and users' names. A file's name stays on purpose.
NEVER_A_COPY = """
    Calendar CalendarDay ActivePeriod BatchGroup BatchServer Worker Client ReceiverState RateSlot Trigger
    JobRecurrence JobDeadline Dependency RunDependency
    ProjectApp ImportProfile Subscription ErrorNotice Receipt LaneHint Selection RecordKey
    kind status action topic actor actor_id amounts companies company key name group origin history on_error
    key_task lineage code_digest problem constraint page channel receiver type event digest follows final_status
    cause time_zone counted_as serial_key family_status refused_by server outcome error_class destination scratch
    state file_name sha256 corrections created_by created_by_id row_ids asked_by asked_by_id also_from decided_by
    decided_by_id inbox raw_name moved_to code wrong_field resolution resolved_by worker stop_cause
    FilePart.deflated RunFile.data
"""


def test_every_column_that_can_hold_text_is_searched_or_known_to_hold_no_copy():
    places = copies.places(copies.Links("", [], [], [], [], (timezone.now(),) * 2))
    searched = {f"{place.records.model.__name__}.{column}" for place in places for column in place.columns}
    known = set(NEVER_A_COPY.split())
    textual = (models.CharField, models.TextField, models.JSONField, models.BinaryField)
    columns = [
        (model.__name__, field.name)
        for label in ("batchjobs", "staging")
        for model in apps.get_app_config(label).get_models()
        for field in model._meta.local_fields
        if isinstance(field, textual)
    ]
    unaccounted = {f"{model}.{name}" for model, name in columns if not {model, name, f"{model}.{name}"} & known}
    assert unaccounted - searched == set()


def test_a_file_whose_original_was_dropped_is_still_refused(erase, file):
    command("staging_import", "debits", path := file(f"a,{NAME},,,1.00", header=HEADER))
    erase("debits", "reference=a")
    with pytest.raises(CommandError, match="This file was imported"):
        command("staging_import", "debits", path)


def test_what_other_rows_still_hold_is_not_searched_for(debits, erase):
    debits("a,Common Name,,,1.00"), debits("b,Common Name,,,1.00")
    assert "Other rows still hold 1 of the values" in erase("debits", "reference=a")["remarks"][0]
    assert Import.objects.exclude(parts=None).count() == 1


@pytest.mark.parametrize("payer", ["Ann Lee", "Reference", "Rent", "2026-03-02", "12500.00"])
def test_a_value_that_is_also_about_others_leaves_their_evidence_alone(debits, erase, payer):
    debits(f"a,{payer},,,12500.00"), debits("refused,Mary Ann Lee,,2026-03-02,12500.00")
    post_rows("debits"), run_job(job_of("shop.give", {"value": "Rent of Mary Ann Lee, 12500.00", "file": "pay.xml"}))
    mending.correct(kinds["debits"], StagedDebit.objects.get(status="error").pk, {"born": date(2025, 1, 1)}, by=PROGRAM)

    def of_others():
        kept = [ErrorEntry.objects.all(), RunFile.objects.all(), AuditEntry.objects.filter(action="corrected")]
        return [list(records.values()) for records in (*kept, Import.objects.order_by("-pk")[:1])]

    before = of_others()
    assert (erase("debits", "reference=a")["originals"], of_others(), broken_guarantees()) == (1, before, [])


def test_a_webhook_about_several_rows_changes_only_for_the_erased_one(erase, settings):
    hook = {"url": "http://127.0.0.1:9/", "format": "slack", "client": "Till", "events": ["row.error"]}
    settings.BATCHJOBS = settings.BATCHJOBS | {"WEBHOOKS": {"till": hook}}
    sent = [
        Message(f"rent-{number}", {"reference": f"refused-{number}", "payer": "Rent", "amount": "1"}) for number in "12"
    ]
    receive(kinds["debits"], Client.objects.create(name="Till", grants={"kinds": ["debits"]}), sent)
    post_rows("debits"), erase("debits", "reference=refused-1")
    rows = [row for delivery in Delivery.objects.order_by("pk") for row in delivery.data["rows"]]
    told = [(row["idempotency_key"], row["errors"][0]["message"][:8]) for row in rows]
    assert told == [("rent-1", "Its text"), ("rent-2", "RENT has")]


def test_a_person_is_found_on_any_of_the_lines_that_were_grouped(debits, erase):
    debits("a,First Person,,,1.00", f"a,{OLD_NAME},,,1.00", group_lines=True)
    assert (erase("debits", f"payer={OLD_NAME}")["rows"], places_with_a_marker()) == (1, set())


def test_lines_and_the_ledgers_own_postings_are_erased(erase, file, vendor):
    stage_file("payrolls", file(f"1,{NAME},1.00", "1,Colleague,2.00", header="number,person,amount"))
    Account.objects.create(number="1")
    stage_file(
        "journals",
        file(
            f"7,2026-03-02,1,5,,{IBAN}",
            "7,2026-03-02,1,,5,",
            header="voucher,posting_date,account,debit,credit,description",
        ),
        currency="EUR",
    )
    stage_file(
        "vendor-invoices",
        file(
            f"V1,1,2026-03-02,1.00,EUR,{OLD_NAME}",
            header="vendor,invoice_number,invoice_date,amount,currency,description",
        ),
    )
    post_rows("journals"), post_rows("vendor-invoices")
    (
        erase("payrolls", f"person={NAME}"),
        erase("journals", f"id={StagedVoucher.objects.get().pk}"),
        erase("vendor-invoices", "vendor=V1"),
    )
    assert (places_with_a_marker(), broken_guarantees()) == (set(), [])
    assert list(StagedPayrollLine.objects.values_list("person", "amount")) == [(ERASED, 1), (ERASED, 2)]


def test_nothing_is_erased_while_a_row_is_posted_or_a_file_waits_for_its_signature(debits, erase):
    debits(f"a,{NAME},,,1.00")
    StagedDebit.objects.update(status="in_processing")
    with pytest.raises(CommandError, match="being posted"):
        erase("debits", "reference=a")
    StagedDebit.objects.update(status="to_be_processed")
    (header := BatchHeader("Pay")).add_task("shop.give", params={"value": NAME, "file": "pay.xml"})
    header.add_approval("Sign", group="Finance")
    run_job(job := header.save())
    with pytest.raises(CommandError, match="may still sign or send it"):
        erase("debits", "reference=a")
    assert StagedDebit.objects.get().payer == NAME
    control_job("cancel", job)
    assert erase("debits", "reference=a")["files"] == 1


def test_the_list_action_has_its_own_permission_and_a_preview(debits, tab_of):
    debits(f"a,{NAME},,,1.00")
    listing = "/admin/erasing/stageddebit/"
    assert "erase" not in tab_of("Finance")(listing).actions()
    question = tab_of("Finance manager")(listing).act("erase", StagedDebit.objects.get())
    assert ("Dropped whole: 1 original file." in question.text, StagedDebit.objects.get().payer) == (True, NAME)
    question.press("Erase", reason="Asked by letter."), question.press("Erase", reason="Asked by letter.")
    assert (places_with_a_marker(), AuditEntry.objects.filter(action="erased personal data").count()) == (set(), 1)
    assert "no longer kept" in tab_of("Finance")(f"/admin/staging/import/{Import.objects.get().pk}/change/").text


@pytest.mark.parametrize("personal", [["amount"], ["nothing"], "payer"])
def test_what_cannot_be_personal_is_refused(personal):
    with pytest.raises(ImproperlyConfigured, match="as personal"):
        register(type("Other", (Kind,), {"name": "other", "model": StagedDebit, "post": print}), personal=personal)


@pytest.mark.parametrize(
    ("value", "text", "scrubbed"),
    [
        ("Ann Lee", "ANN  LEE's annual Ann Leeds", "[erased]'s annual Ann Leeds"),
        ("DE89 3704 0044", "to DE8937040044.", "to [erased]."),
        ("Groß", "GROSS, 'Gro\\xdf'", "[erased], '[erased]'"),
        ("1000", "1000.00", "1000.00"),
        ("12500.00", "12500.00", "12500.00"),
        ("DE8937040044", "DE89 3704 0044", "[erased]"),
        ("Zäzilie", "Za\u0308zilie", "[erased]"),
        ("李明", "by 李明.", "by [erased]."),
    ],
)
def test_a_value_is_found_however_it_is_spelled_and_nothing_else_is(value, text, scrubbed):
    assert (Scrubber([value]).scrubbed(text), Scrubber([value]).finds(text)) == (scrubbed, text != scrubbed)
