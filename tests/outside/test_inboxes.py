import json
import os
import time

import pytest
from django import forms
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, storages

from batchjobs.api import Alerts, BatchHeader, OnEvent, batch_job
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import Alert, BatchJob, Delivery, RunRequest
from batchjobs.testing import run_job, run_task, sync_jobs
from staging.checks import check_settings
from staging.imports import lifecycle
from staging.inboxes import filing, intake, tasks
from staging.inboxes.folders import Inbox
from staging.ledger import reversal
from staging.ledger.models import StagedInvoice, VendorTransaction
from staging.models import Import, InboxFile
from tests.builders import command
from tests.gates import outcomes
from tests.outside import storages as remotes
from tests.processes import finished, manage
from tests.web.tabs import Tab

pytestmark = pytest.mark.usefixtures("vendor")
HEADER = "vendor,invoice_number,invoice_date,amount\n"


def invoices(*numbers):
    return HEADER + "".join(f"V1,{number},2026-03-02,1.00\n" for number in numbers)


class Folder:
    def __init__(self, path):
        self.path = path
        self.settings = {
            "kind": "vendor-invoices",
            "path": str(path),
            "options": {"currency": "EUR"},
            "event": "bank-file",
        }
        path.mkdir()

    def drop(self, name, text, age=60):
        (self.path / name).write_text(text)
        os.utime(self.path / name, (time.time() - age,) * 2)

    def files(self):
        return sorted(str(path.relative_to(self.path)) for path in self.path.rglob("*") if not path.is_dir())


@pytest.fixture
def inbox(settings, tmp_path):
    folder = Folder(tmp_path / "in")
    settings.STAGING = settings.STAGING | {"INBOXES": {"bank": folder.settings}}
    header = BatchHeader("Reconcile")
    header.add_task("shop.show_params")
    header.triggers = [OnEvent("bank-file")]
    header.save()
    return folder


def one_pass():
    return run_task("staging.inbox", params={"name": "bank"})


def imported_only(inbox, monkeypatch):
    inbox.drop("a.csv", invoices("1"))
    with monkeypatch.context() as patched:
        patched.setattr(tasks, "_add_steps", lambda *given: [])
        one_pass()
    return InboxFile.objects.get()


def events():
    return list(RunRequest.objects.filter(event="bank-file").order_by("pk").values_list("params", flat=True))


def test_files_are_posted_in_order_moved_and_announced(inbox, as_role):
    inbox.drop("b.csv", invoices("1", "2"), age=90)
    inbox.drop("<a>.CSV", invoices("2", "3"))
    run = one_pass()
    first, second = Import.objects.order_by("pk")
    assert (first.file_name, first.created_by, inbox.files()) == (
        "b.csv",
        "the inbox bank",
        ["done/<a>.CSV", "done/b.csv"],
    )
    assert (events(), run.counts["posted"]) == ([{"import_id": first.pk}, {"import_id": second.pk}], 3)
    assert VendorTransaction.objects.get(invoice_number="2").source.source_import_id == first.pk
    assert "&lt;a&gt;.CSV" in as_role("Finance").get("/admin/").text


def test_what_is_unfinished_or_not_for_it_is_left_alone(inbox, tmp_path):
    inbox.settings["pattern"] = "*.csv*"
    for name, age in (("fresh.csv", 0), ("a.csv.part", 60), (".hidden.csv", 60), ("notes.txt", 60)):
        inbox.drop(name, invoices("1"), age)
    (inbox.path / "link.csv").symlink_to(inbox.path / "notes.txt")
    os.mkfifo(inbox.path / "pipe.csv")
    before = inbox.files()
    assert (one_pass().counts, inbox.files(), Import.objects.count()) == ({"idle": 1}, before, 0)


def test_a_file_that_grows_while_it_is_read_is_left_for_the_next_pass(inbox, monkeypatch):
    copy = Inbox.copy
    with monkeypatch.context() as patched:
        patched.setattr(Inbox, "copy", lambda *given: (copy(*given), inbox.drop("a.csv", invoices("1", "2")))[0])
        inbox.drop("a.csv", invoices("1"))
        one_pass()
    assert (inbox.files(), Import.objects.count()) == (["a.csv"], 0)
    assert one_pass().counts["posted"] == 2


def test_a_refused_file_goes_to_failed_with_an_alert_and_nothing_is_overwritten(inbox, as_role):
    for text in ("what,is\nthis,then\n", "and,what\nis,this\n"):
        inbox.drop("a.csv", text)
        inbox.drop("good.csv", invoices(text[0]))
        one_pass()
    assert inbox.files() == ["done/good (2).csv", "done/good.csv", "failed/a (2).csv", "failed/a.csv"]
    assert (inbox.path / "failed/a.csv").read_text().startswith("what")
    alert, refused = Alert.objects.first(), InboxFile.objects.exclude(refusal="").first()
    assert (alert.subject, alert.message, len(events())) == ("The inbox bank refused a.csv", refused.refusal, 2)
    assert "vendor" in as_role("Finance").get(f"/admin/staging/inboxfile/{refused.pk}/change/").text


def test_an_alert_names_the_inboxs_options_and_no_flag(inbox):
    inbox.drop("a.csv", "Vendor,Ref,Date,Amount\nV1,A1,03/04/2026,1.00\n")
    one_pass()
    assert """the inbox's option "date_order": "dmy" or""" in (message := Alert.objects.get().message)
    assert """option "map": {"invoice_number": "Ref"}""" in message and "--" not in message


def test_a_file_that_comes_again_is_not_imported_again(inbox):
    for name in ("a.csv", "a.csv", "renamed.csv"):
        inbox.drop(name, invoices("1"))
        one_pass()
    assert inbox.files() == ["done/a (2).csv", "done/a.csv", "failed/renamed.csv"]
    assert (Import.objects.count(), len(events())) == (1, 1)


@pytest.mark.parametrize("step", ["before the move", "after the move", "and the file is replaced"])
def test_the_next_pass_finishes_what_a_crash_cut_short(inbox, monkeypatch, step):
    remove = Inbox.remove
    inbox.drop("a.csv", invoices("1"))
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        if step == "after the move":
            patched.setattr(Inbox, "remove", lambda *given: (remove(*given), 1 / 0))
        else:
            patched.setattr(Inbox, "copy_into", lambda *given: 1 / 0)
        one_pass()
    assert (VendorTransaction.objects.count(), events()) == (1, [])
    if replaced := step == "and the file is replaced":
        inbox.drop("a.csv", invoices("2"), age=0)
    one_pass()
    assert (Import.objects.count(), len(events()), inbox.files()) == (1, 1, ["a.csv" if replaced else "done/a.csv"])


@pytest.mark.parametrize("meanwhile", ["in_processing", "to_be_processed"])
def test_a_file_is_not_announced_while_another_run_has_its_rows_or_has_given_them_back(inbox, monkeypatch, meanwhile):
    record = imported_only(inbox, monkeypatch)
    StagedInvoice.objects.update(status=meanwhile, run_id=0)
    run_task(filing.file_away, params={"file": record.pk})
    assert (inbox.files(), events()) == (["a.csv"], [])


def test_a_withdrawn_import_is_not_announced(inbox, monkeypatch):
    lifecycle.withdraw(imported_only(inbox, monkeypatch).source_import_id, "The wrong file", by=PROGRAM)
    one_pass()
    assert (inbox.files(), events()) == (["done/a.csv"], [])


def test_a_file_that_cannot_be_removed_is_not_copied_again_and_again(inbox, monkeypatch):
    delete = FileSystemStorage.delete
    monkeypatch.setattr(
        FileSystemStorage, "delete", lambda self, name: 1 / 0 if name == "a.csv" else delete(self, name)
    )
    inbox.drop("a.csv", invoices("1"))
    for _ in range(3):
        one_pass()
    assert (inbox.files(), len(events()), InboxFile.objects.count()) == (["a.csv", "done/a.csv"], 1, 1)
    assert Alert.objects.get().subject == "The inbox bank cannot remove a.csv"
    monkeypatch.undo()
    one_pass()
    assert inbox.files() == ["done/a.csv"]


def test_many_files_are_posted_pass_by_pass(inbox, monkeypatch):
    monkeypatch.setattr(intake, "FILES_IN_A_PASS", 2)
    posted_before, take_in = [], intake._import
    monkeypatch.setattr(
        intake, "_import", lambda *given: posted_before.append(VendorTransaction.objects.count()) or take_in(*given)
    )
    for number in range(5):
        inbox.drop(f"{number}.csv", invoices(f"A{number}"), age=90 - number)
    assert (one_pass().counts["posted"], posted_before, len(events())) == (5, [0, 0, 2, 2, 4], 5)


def test_a_copy_leaves_the_inbox_alone(inbox, settings, monkeypatch):
    record = imported_only(inbox, monkeypatch)
    inbox.drop("b.csv", invoices("2"))
    StagedInvoice.objects.update(status="discarded")
    settings.BATCHJOBS = settings.BATCHJOBS | {"COPY": True}
    one_pass(), run_task(filing.file_away, params={"file": record.pk})
    assert (inbox.files(), Import.objects.count()) == (["a.csv", "b.csv"], 1)


def test_a_file_that_kills_its_worker_twice_goes_to_failed(transactional_db, inbox, servers):
    for age, name in enumerate(["c.csv", "deadly 2.csv", "deadly 1.csv", "a.csv"]):
        inbox.drop(name, invoices(name[0]), age=60 + age)
    servers.start(threads=1, INBOXES=json.dumps({"bank": inbox.settings}), DEADLY_FILES="1")
    job = finished(tasks.pass_over.enqueue({"name": "bank"}), 60)
    assert (job.status, inbox.files()) == (
        "ended",
        ["done/a.csv", "done/c.csv", "failed/deadly 1.csv", "failed/deadly 2.csv"],
    )
    assert outcomes(job).count("crashed") == 4


def test_a_file_that_cannot_be_fetched_stays_and_holds_up_no_other(inbox, monkeypatch):
    copy = Inbox.copy
    monkeypatch.setattr(Inbox, "copy", lambda self, file, to: 1 / 0 if file.name == "a.csv" else copy(self, file, to))
    inbox.drop("a.csv", invoices("1"), age=90)
    inbox.drop("b.csv", invoices("2"))
    for _ in range(2):
        one_pass()
    assert (Alert.objects.get().subject, inbox.files()) == ("The inbox bank cannot read a.csv", ["a.csv", "done/b.csv"])


def test_names_that_are_not_text_and_private_files_survive_the_move(inbox):
    inbox.drop(name := os.fsdecode(b"M\xe4rz.csv"), invoices("1"))
    (inbox.path / name).chmod(0o600)
    one_pass()
    assert (inbox.path / "done" / name).stat().st_mode & 0o777 == 0o600


def test_any_storage_will_do_and_a_job_need_not_know_the_parameter(inbox, settings):
    batch_job("strict", form=type("Empty", (forms.Form,), {}))(
        lambda header: (header.add_task("shop.noop"), setattr(header, "triggers", [OnEvent("stored")]))
    )
    sync_jobs()
    settings.STORAGES = settings.STORAGES | {"bucket": {"BACKEND": "django.core.files.storage.InMemoryStorage"}}
    inbox.settings |= {"storage": "bucket", "path": "bank/in", "settle_seconds": 0, "event": "stored"}
    storages["bucket"].save("bank/in/a.csv", ContentFile(invoices("1").encode()))
    assert (one_pass().counts["posted"], RunRequest.objects.get().params) == (1, {})
    assert [storages["bucket"].listdir(folder)[1] for folder in ("bank/in", "bank/in/done")] == [[], ["a.csv"]]


@pytest.mark.slow(once=True)
@pytest.mark.filterwarnings("ignore:The asyn(core|chat) module is deprecated")
@pytest.mark.parametrize("remote", [remotes.s3, remotes.azure, remotes.ftp, remotes.sftp_that_deletes_nothing])
def test_the_back_ends_of_django_storages(inbox, settings, remote):
    with remote(inbox.path) as entry:
        settings.STORAGES = settings.STORAGES | {"remote": entry}
        inbox.settings |= {"storage": "remote", "path": "bank", "settle_seconds": 0}
        storage = storages["remote"]
        for name, number in (("bank/a.csv", 1), ("bank/old/b.csv", 2), ("bank-other/c.csv", 3)):
            storage.save(name, ContentFile(invoices(number).encode()))
        for _ in range(3):
            one_pass()
        stays = remote == remotes.sftp_that_deletes_nothing
        found = [storage.exists(f"bank/{name}") for name in ("a.csv", "done/a.csv", "done/a (2).csv")]
        assert (found, VendorTransaction.objects.count(), Alert.objects.count()) == ([stays, True, False], 1, stays)
        with storage.open("bank/done/a.csv") as moved:
            assert moved.read().decode() == invoices(1)


@pytest.mark.slow(once=True)
@pytest.mark.filterwarnings("ignore:The asyn(core|chat) module is deprecated")
def test_where_files_have_no_times_a_new_file_of_the_same_size_is_not_taken_for_the_old(inbox, settings, monkeypatch):
    with remotes.ftp(inbox.path.parent) as entry:
        settings.STORAGES = settings.STORAGES | {"remote": entry}
        inbox.settings |= {"storage": "remote", "path": "in", "settle_seconds": 0.01}
        imported_only(inbox, monkeypatch)
        inbox.drop("a.csv", invoices("2"))
        one_pass()
    assert (VendorTransaction.objects.count(), inbox.files()) == (2, ["done/a.csv"])


def test_passes_that_find_nothing_leave_one_run_and_tell_nobody(inbox, webhooks, receiver):
    webhooks(ops=receiver.settings("run.ended"))
    header = BatchHeader("Poll")
    header.add_task("staging.inbox", params={"name": "bank"})
    header.alerts = Alerts(ended=True)
    job = header.save()
    for number in range(7):
        if number == 3:
            inbox.drop("a.csv", invoices("1"))
        run_job(job)
    assert ["idle" in run.counts for run in job.runs.order_by("pk")] == [True, False, True]
    assert (Delivery.objects.filter(channel="webhook").count(), Alert.objects.count()) == (1, 1)
    assert ("no file" in command("staging_inbox", "bank"), BatchJob.objects.count()) == (True, 2)


@pytest.mark.parametrize(
    ("wrong", "hint"),
    [
        ({"kind": "invoices"}, "invoices"),
        ({"options": {"curency": "EUR"}}, "--curency"),
        ({"options": {"again": True}}, "again"),
        ({"path": ""}, "Give it a path"),
        ({"storage": "s3"}, "STORAGES"),
        ({"event": "a b"}, "letters"),
        ({"folder": "x"}, "It may have"),
    ],
)
def test_a_check_names_a_wrong_setting(inbox, wrong, hint):
    assert check_settings() == []
    inbox.settings |= wrong
    assert hint in check_settings()[0].hint


def test_two_servers_and_the_command_at_once_import_each_file_once(transactional_db, inbox, servers):
    env = {"INBOXES": json.dumps({"bank": inbox.settings})}
    for _ in range(2):
        servers.start(**env)
    for number in range(8):
        inbox.drop(f"{number}.csv", invoices(*(f"A{number}N{line}" for line in range(20))))
    inbox.drop("bad.csv", "")
    jobs = tasks.pass_over.enqueue_many([{"name": "bank"}] * 3)
    assert manage("staging_inbox", "bank", **env).returncode == 0
    assert {finished(job).status for job in BatchJob.objects.filter(pk__in=jobs)} == {"ended"}
    assert inbox.files() == [*(f"done/{number}.csv" for number in range(8)), "failed/bad.csv"]
    assert (Import.objects.count(), len(events()), Alert.objects.count(), VendorTransaction.objects.count()) == (
        8,
        8,
        1,
        160,
    )


def test_a_file_shows_what_became_of_its_rows_and_one_that_posts_nothing_raises_an_alert(inbox, admin_client):
    inbox.drop("1.csv", invoices(1, 2))
    inbox.drop("2.csv", invoices(3) + "V9,4,2026-03-02,1.00\n")
    inbox.drop("3.csv", invoices(5, 6).replace("V1", "V9"))
    one_pass()
    assert list(Alert.objects.values_list("subject", flat=True)) == ["The inbox bank could post nothing of 3.csv"]
    reversal.reverse_import(Import.objects.get(file_name="1.csv"), None, "Sent twice", by=PROGRAM)
    text = Tab.open(admin_client, "/admin/staging/inboxfile/").text
    for shown in (
        "Reversed 2 posted and reversed",
        "Sent twice",
        "Partly posted 1 posted, 1 in Error",
        "Nothing posted 2 in Error",
    ):
        assert shown in text
    assert "Done" not in text
