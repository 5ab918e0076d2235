import doctest
import json
import re
import shlex
import subprocess
import sys
from unittest.mock import patch

import pytest
from django.contrib.auth.models import Group, User
from django.core.management import get_commands, load_command_class

from batchjobs.api import control_job, job_status
from batchjobs.kit import scopes
from batchjobs.models import BatchJob, Calendar
from batchjobs.tasks.named import named_jobs
from batchjobs.testing import run_job, sign_off, sync_jobs
from staging.kinds import kinds, record_kinds
from staging.ledger.models import StagedInvoice, Vendor
from staging.models import Import
from staging.testing import post_rows, stage_file
from tests import shop
from tests.builders import codes, command, invoice, staged
from tests.manual import DOCS, blocks, run_examples, sections, text_of
from tests.processes import MANAGE, ROOT, manage, until

PAGES = [ROOT / "README.md", *DOCS.glob("*.md")]


def commands_in(page):
    """Return the management commands in the page's shell blocks, each as its name and arguments."""
    lines = re.findall(r"(?:manage\.py|\./run) ([^)&\n]*)", "".join(blocks(page, "sh")))
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.django_db
def test_the_batch_api_examples_run():
    assert run_examples("batch-api.md")["job"].runs.get().tasks.first().params == {"warehouse": "W2"}


@pytest.mark.django_db
def test_the_month_end_example_runs():
    with patch.dict(named_jobs, clear=True):
        run_examples("month-end.md")
    assert job_status("month-end")["files"] == ["trial-balance.csv", "report.txt"]
    for number in range(1, 13):
        Group.objects.create(name=f"Controllers of C{number}").user_set.add(User.objects.create_user(f"c{number}"))
    assert run_job("group-close").tasks.filter(is_parked=True).count() == 12
    for number in range(12, 0, -1):
        run = sign_off("group-close", User.objects.get(username=f"c{number}"), task=f"C{number} signs")
    assert len(run.tasks.get(caption="Consolidate").result) == 12


def test_each_payment_of_the_guide_is_in_one_file(admin_user, settings, monkeypatch, tmp_path):
    monkeypatch.setenv("BANK_FOLDER", str(tmp_path))
    monkeypatch.setitem(sys.modules, "shop.models", shop.models)
    admin_user.groups.add(Group.objects.get(name="Finance manager"))
    with patch.dict(named_jobs, clear=True):
        settings.BATCHJOBS = settings.BATCHJOBS | run_examples("other-systems.md#send-a-payment-file")["BATCHJOBS"]
        sync_jobs()
    for iban in ("DE1", "DE2"):
        shop.models.Transfer.objects.create(iban=iban, amount="9.50")
        run_job("pay")
        if iban == "DE2":
            sign_off("pay", admin_user, approve=False), shop.models.Transfer.objects.create(iban="DE3", amount=1)
            control_job("resume", "pay", from_task="Write file"), run_job("pay")
        sign_off("pay", admin_user)
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["DE1,9.50\n", "DE2,9.50\nDE3,1.00\n"]


@pytest.mark.django_db
def test_the_night_example_runs():
    with patch.dict(named_jobs, clear=True):
        run_examples("night.md")
    assert job_status("report")["run"]["date"] == "2026-03-14"


@pytest.mark.django_db
def test_the_retention_example_runs():
    with patch.dict(named_jobs, clear=True):
        run_examples("keep-and-erase.md#erase-by-age")
        sync_jobs()
    assert run_job("retention").status == "ended"


@pytest.mark.django_db
def test_the_examples_of_enqueued_jobs_run():
    job = run_examples("batch-api.md#do-something-in-the-background")["first"]
    assert run_job(job).tasks.get().log.get().text == "Receipt for order 7"


def test_the_kind_of_the_erasing_guide_erases_what_it_posted(db, monkeypatch):
    User.objects.create_superuser("ann")
    monkeypatch.setattr(shop.models.StagedPayment, "admit", shop.models.StagedPayment.admit)
    monkeypatch.setitem(sys.modules, "shop.models", shop.models)
    with patch.dict(kinds, clear=True), patch.dict(scopes.rules):
        run_examples("keep-and-erase.md#say-what-is-personal")
        shop.models.StagedPayment.objects.create(payee="Jane Doe", amount=1)
        post_rows("payments")
        [erase] = commands_in("keep-and-erase.md")
        command(*erase)
        assert shop.models.Account.objects.get().name == "Jane Doe"
        command(*(word for word in erase if word != "--dry-run"))
    assert shop.models.Account.objects.get().name == shop.models.StagedPayment.objects.get().payee == "[erased]"


def test_a_file_of_the_projects_own_export_needs_no_options(vendor, settings, tmp_path):
    settings.STAGING = settings.STAGING | run_examples("file-formats.md")["STAGING"]
    (path := tmp_path / "till.csv").write_text("LFNR,BLNR,BLDT,WRBT,Currency\nV1,7,2026-03-02,1250,EUR\n")
    answer = command("staging_import", "vendor-invoices", path, "--json")
    assert (answer["recognised"], answer["totals"]) == ("our till's daily file", {"EUR": "12.50"})


@pytest.mark.django_db
def test_the_crontab_of_the_guide_becomes_two_jobs(tmp_path):
    (path := tmp_path / "crontab").write_text(blocks("coming-from.md#from-cron", "text")[0])
    with patch.dict(named_jobs, clear=True):
        exec(command("batch_crontab", path), {"__name__": "manual"})
        sync_jobs()
    assert BatchJob.objects.count() == 2


def test_every_command_that_is_shown_exists_and_takes_those_arguments():
    shown = [words for page in PAGES for words in commands_in(str(page)) if words[0].startswith(("batch_", "staging_"))]
    assert len(shown) > 15
    for name, *arguments in shown:
        load_command_class(get_commands()[name], name).create_parser("manage.py", name).parse_args(arguments)


@pytest.mark.django_db
def test_the_examples_of_batch_each_run():
    with patch.dict(record_kinds):
        assert next(run_examples("records.md")["answers"], "all used") == "all used"
    assert Vendor.objects.get(blocked=True).name == "Acme"


def test_the_readmes_job_posts_and_then_waits_for_its_signature(vendor):
    staged(invoice(), invoice(vendor="V9"))
    with patch.dict(named_jobs, clear=True):
        run_examples("../README.md")
        sync_jobs()
    assert run_job("evening-posting").status == "executing"
    assert {"in error": 1} in [task["result"] for task in job_status("evening-posting")["tasks"]]


@pytest.mark.django_db
def test_the_examples_for_those_who_come_from_other_queues_run():
    with patch.dict(named_jobs, clear=True):
        reminders = run_examples("coming-from.md")["job"]
        sync_jobs()
    assert run_job(reminders).tasks.first().log.get().text == "2 reminders were sent"
    assert (run_job("clear-sessions").status, BatchJob.objects.count()) == ("ended", 4)


@pytest.mark.django_db
def test_the_file_of_the_finance_guide_posts_one_row_and_fails_the_other(tmp_path):
    Vendor.objects.create(account="V1000", name="As in the demo")
    (path := tmp_path / "invoices.csv").write_text(blocks("finance.md", "csv")[0])
    stage_file("vendor-invoices", path)
    assert post_rows("vendor-invoices")["posted"] == {"EUR": "1200.00"}
    assert codes(StagedInvoice.objects.get(amount="850.50")) == ["VENDOR_NOT_FOUND"]


def test_the_commands_of_the_approval_guide_stage_a_file(vendor, file, settings):
    exec(blocks("approvals.md")[0], given := {})
    settings.STAGING = settings.STAGING | given["STAGING"]
    Group.objects.get(name="Finance manager").user_set.set(map(User.objects.create_user, ("ann", "ben")))
    upload, approve = (shlex.split(line)[1:] for line in blocks("approvals.md", "sh")[0].splitlines())
    command(*upload[:2], file("V1,1,2026-03-02,1.00,EUR"), *upload[3:])
    assert not StagedInvoice.objects.exists()
    command(approve[0], Import.objects.get().pk, *approve[2:])
    assert StagedInvoice.objects.exists()


@pytest.mark.slow(once=True)
def test_the_requests_of_the_http_guide_get_the_answers_shown(servers, monkeypatch):
    monkeypatch.setenv("WITH_DEMO_MONTH_END", "1")
    assert manage("batch_sync").returncode == 0
    address = servers.serve()

    def shell(script):
        script = script.replace("./run", shlex.join(map(str, MANAGE))).replace("http://127.0.0.1:8000", address)
        return subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True).stdout

    def shown(script):
        return [json.loads(answer) for answer in re.findall(r"^# (.*)", script, re.M)]

    rows, jobs = blocks("http-api.md", "sh")
    token, send, ask = re.split(r"^(?=curl)", rows, flags=re.M)
    token = f"TOKEN={shell(f'{token}echo $TOKEN')}"
    [stored] = json.loads(shell(token + send))["rows"]
    assert stored | {"id": 1} == shown(send)[0]["rows"][0]
    ask_for_it = token + ask.replace("items/1", f"items/{stored['id']}")
    until(lambda: json.loads(shell(ask_for_it)) | {"id": 1} == shown(ask)[0])
    assert json.loads(shell(jobs)).keys() == shown(jobs)[0].keys()


@pytest.mark.django_db
def test_the_recurrence_examples_print_what_the_page_shows():
    Calendar.objects.create(name="Bavaria", country="DE", subdivision="BY")
    failed, tried = doctest.testfile(str(DOCS / "batch-api.md"), module_relative=False)
    assert (failed, tried > 5) == (0, True)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in sections(target.read_text()), f"{page.name} links to {name}#{anchor}"


def test_the_readme_links_to_every_page():
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in text_of("../README.md")] == []
