"""Files go out whole and once, although the receiver takes them away and the worker dies."""

import shutil

import pytest
from django.core.files.storage import storages
from django.core.management import CommandError

from batchjobs.api import BatchHeader, control_job
from batchjobs.checks import check_settings
from batchjobs.jobs.sending import deliver, folders
from batchjobs.models import RunFile
from batchjobs.testing import run_job, run_task, sign_off
from tests.builders import command

pytestmark = pytest.mark.django_db


@pytest.fixture
def bank(settings, tmp_path):
    (folder := tmp_path / "out").mkdir()
    settings.STORAGES = settings.STORAGES | {"cloud": {"BACKEND": "django.core.files.storage.InMemoryStorage"}}
    destinations = {"bank": {"path": folder}, "cloud": {"storage": "cloud", "path": "in"}}
    settings.BATCHJOBS = settings.BATCHJOBS | {"DESTINATIONS": destinations}
    return folder


def payment(to="bank", *, is_signed=False):
    header = BatchHeader("Pay", name="pay")
    last = header.add_task("shop.give", params={"value": 1, "file": "pay.xml"})
    if is_signed:
        header.add_dependency(sign := header.add_approval("Sign", group="Signers"), last)
        last = sign
    header.add_dependency(header.add_task("batchjobs.deliver", params={"to": to}), last)
    return header.save()


def collect(folder):
    """Take what a receiver would."""
    found = [path for path in folder.iterdir() if path.is_file()]
    return [(path.name, path.read_text(), path.unlink())[:2] for path in found]


def die_in(monkeypatch, owner, name, *, after):
    """Make the next call fail, before or after it has had its effect."""
    real = getattr(owner, name)

    def dying(*arguments, **options):
        monkeypatch.setattr(owner, name, real)
        if after:
            real(*arguments, **options)
        raise OSError("died")

    monkeypatch.setattr(owner, name, dying)


def resumed():
    control_job("resume", "pay")
    return run_job("pay")


def test_a_signed_file_is_delivered_once_and_the_page_says_where(bank, signers, tab_of):
    run_job(payment(is_signed=True))
    assert collect(bank) == []
    run = sign_off("pay", signers[0])
    assert (collect(bank), list(bank.iterdir())) == ([("pay.xml", "<b>1</b>")], [])
    assert f"To bank {bank}/pay.xml ✓ Delivered" in tab_of("Auditor")(f"/admin/batchjobs/run/{run.pk}/change/").text
    control_job("resume", "pay", from_task="Deliver")
    assert (run_job("pay").status, collect(bank)) == ("ended", [])


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("step", ["prepare", "publish", "clear_away"])
def test_a_crash_at_any_step_neither_loses_nor_doubles_a_file(bank, monkeypatch, step, after):
    die_in(monkeypatch, folders, step, after=after)
    assert run_job(payment()).status == "error"
    received = collect(bank)
    assert (resumed().status, received + collect(bank), list(bank.iterdir())) == (
        "ended",
        [("pay.xml", "<b>1</b>")],
        [],
    )


@pytest.mark.parametrize("has_the_call", [True, False])
def test_nothing_is_overwritten_and_an_undelivered_file_is_kept(bank, monkeypatch, has_the_call):
    if not has_the_call:
        monkeypatch.setattr(folders.ctypes, "CDLL", lambda *arguments, **options: None)
    (bank / "pay.xml").write_text("earlier")
    assert "nothing is overwritten" in run_job(payment()).failures().get().reason
    control_job("dismiss", "pay", comment="Later.")
    run_task("batchjobs.clean_up", params={"days": 0})
    assert (collect(bank), resumed().status, len(collect(bank))) == ([("pay.xml", "earlier")], "ended", 1)
    run_task("batchjobs.clean_up", params={"days": 0})
    assert not RunFile.objects.exists()


@pytest.mark.parametrize(("button", "files"), [("It has arrived", 0), ("Send it again", 1)])
def test_where_the_outcome_cannot_be_known_a_person_is_asked(bank, monkeypatch, tab_of, button, files):
    die_in(monkeypatch, folders, "publish", after=False)
    run = run_job(payment())
    shutil.rmtree(bank), bank.mkdir()
    for _ in range(2):
        assert "It is not known whether" in resumed().failures().get().reason
    question = tab_of("Batch operator")(f"/admin/batchjobs/run/{run.pk}/change/").follow(button)
    question.press(button, comment="The bank says so."), question.press(button, comment="Twice.")
    assert (run_job("pay").pk, len(collect(bank))) == (run.pk, files)
    assert run.job.events.filter(detail__contains="“pay.xml” for bank").count() == 1


@pytest.mark.parametrize("is_collected", [False, True])
def test_a_storage_that_has_lost_sight_of_the_file_asks_too(bank, monkeypatch, is_collected):
    die_in(monkeypatch, deliver._Sending, "_note_delivered", after=False)
    run_job(payment("cloud"))
    if is_collected:
        storages["cloud"].delete("in/pay.xml")
        assert resumed().status == "error"
        command("batch_control", "arrived", "pay", "--comment", "They have it.")
    assert (run_job("pay") if is_collected else resumed()).status == "ended"
    assert storages["cloud"].listdir("in")[1] == ([] if is_collected else ["pay.xml"])
    with pytest.raises(CommandError, match="No file"):
        command("batch_control", "resend", "pay", "--comment", "Again.")


def test_doing_the_date_again_does_not_bury_an_undelivered_file(bank):
    bank.rmdir()
    failed = run_job(payment(), date="2026-03-14")
    bank.mkdir()
    assert (run_job("pay", date="2026-03-14").status, failed.job.runs.get(needs_someone=True)) == ("ended", failed)


@pytest.mark.parametrize(("word", "files"), [("arrived", 0), ("resend", 1)])
def test_a_file_that_is_made_again_after_it_went_out_waits_for_a_person(bank, word, files):
    run_job(payment()), collect(bank), control_job("resume", "pay", from_task="Give")
    assert "has sent an earlier" in run_job("pay").failures().get().reason
    assert (resumed().status, collect(bank)) == ("error", [])
    control_job(word, "pay", comment="Agreed with the bank.")
    assert (run_job("pay").status, len(collect(bank))) == ("ended", files)


def test_a_copy_of_the_system_sends_nothing(bank, settings):
    settings.BATCHJOBS = settings.BATCHJOBS | {"COPY": True}
    assert (run_job(payment()).status, list(bank.iterdir())) == ("ended", [])


@pytest.mark.parametrize("options", [{"path": "out"}, {"storage": "nowhere"}, {"folder": "/srv"}, {"storage": "sftp"}])
def test_a_destination_that_cannot_work_is_refused(settings, options):
    sftp = {"BACKEND": "storages.backends.sftpstorage.SFTPStorage", "OPTIONS": {"host": "127.0.0.1"}}
    settings.STORAGES = settings.STORAGES | {"sftp": sftp}
    settings.BATCHJOBS = settings.BATCHJOBS | {"DESTINATIONS": {"bank": options}}
    assert [error.id for error in check_settings()] == ["batchjobs.E013"]
