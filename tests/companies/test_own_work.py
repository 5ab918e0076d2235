"""What a company's work starts is that company's too."""

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from batchjobs.api import BatchHeader, OnEvent, within_reach
from batchjobs.kit.actors import Actor
from batchjobs.models import BatchJob, RunRequest
from batchjobs.testing import run_job
from staging import mending
from staging.api import import_file
from staging.each import selections, tasks
from staging.kinds import kinds
from staging.models import Import
from staging.testing import post_rows
from tests.builders import job_of, marks, run_waiting_jobs, staged
from tests.companies.batch_tasks import NoteScope, tell
from tests.companies.models import Contract, StagedBill, StagedClaim
from tests.companies.test_companies import BILLS, bill, upload
from tests.readers.files import xlsx
from tests.web.sample import url

pytestmark = pytest.mark.usefixtures("scoped")


def in_a_task_of(company, how):
    assert run_job(job_of("companies.pass_on", {"text": "Secret", "how": how}, scope=company)).status == "ended"


@pytest.mark.parametrize(("how", "companies"), [("enqueue", ["A"]), ("header", ["A"]), ("shared", [])])
def test_a_job_that_a_task_makes_has_its_company_unless_it_says_none(how, companies):
    in_a_task_of("A", how)
    assert BatchJob.objects.latest("pk").companies == companies


def test_one_companys_unique_key_does_not_stand_in_for_anothers():
    in_a_task_of("A", "enqueue"), in_a_task_of("B", "enqueue"), in_a_task_of("A", "enqueue")
    assert sorted(BatchJob.objects.filter(is_enqueued=True).values_list("companies", flat=True)) == [["A"], ["B"]]


def test_an_event_of_a_task_starts_its_companys_jobs_and_those_with_none(person):
    for name, scope in (("of-a", "A"), ("of-b", "B"), ("of-none", None)):
        header = BatchHeader(name, name=name, scope=scope)
        header.add_task("shop.noop")
        header.triggers = [OnEvent("ready")]
        header.save()
    in_a_task_of("A", "event")
    assert sorted(RunRequest.objects.values_list("job__name", flat=True)) == ["of-a", "of-none"]
    assert not within_reach(RunRequest.objects.all(), person("bea", "Finance", "B")).exists()


@pytest.mark.parametrize("companies", [("A", "B"), ()])
def test_each_companys_records_get_a_job_of_their_own(person, companies):
    Contract.objects.bulk_create([Contract("a1", "A"), Contract("b1", "B"), Contract("a2", "A")])
    by = Actor.of(person("both", "Superuser", *companies))
    started = selections.start_for(tasks.kind_for(NoteScope), {}, Contract.objects.all(), by=by)
    run_waiting_jobs()
    assert [(job.companies, records) for job, records in started] == [(["A"], 2), (["B"], 1)]
    assert sorted(marks()) == ["a1 in A", "a2 in A", "b1 in B"]


def test_posting_and_re_posting_start_a_job_for_each_company(person, browser):
    staged(bill("A", -1), bill("B", -1), bill("C", -1))
    page = browser(person("both", "Finance", "A", "B"))(BILLS)
    page.press(next(label for label in page.buttons() if label.startswith("Post"))), run_waiting_jobs()
    page.again().act("repost")
    assert list(BatchJob.objects.order_by("pk").values_list("companies", flat=True)) == [["A"], ["B"], ["A"], ["B"]]


def test_no_task_takes_a_job_of_several_companies_for_one_of_all():
    BatchJob.objects.filter(pk=(job := job_of(tell, {"text": "x"})).pk).update(companies=["A", "B"])
    assert "several companies" in run_job(job).tasks.get().reason


def test_two_companies_documents_with_one_number_are_two(file):
    assert kinds["claims"].code.key == ("number",)
    import_file("claims", file("A,1,Taxi,5.00", "B,1,Hotel,80.00", header="company,number,text,amount"))
    assert sorted(StagedClaim.objects.values_list("company", "status")) == [
        ("A", "to_be_processed"),
        ("B", "to_be_processed"),
    ]


def test_one_companys_error_holds_up_no_others_lane(monkeypatch):
    code = type(kinds["bills"].code)
    monkeypatch.setattr(code, "lane", lambda self, row: row.supplier)
    monkeypatch.setattr(code, "errors_hold_lane", True)
    staged(bill("A", -1), bill("A"), bill("B")), post_rows("bills")
    assert list(StagedBill.objects.filter(status="processed").values_list("company", flat=True)) == ["B"]


@pytest.mark.parametrize("sheets", [1, 2])
def test_sheets_that_were_not_read_are_for_the_uploader_and_those_who_see_all(person, browser, tmp_path, sheets):
    book = {"Bills": [["company", "supplier", "amount"], ["A", "Acme", 1]], "Notes": [["Secret of B"]]}
    path = xlsx(tmp_path, dict(list(book.items())[:sheets]))
    uploader, colleague, head = person("ann", "Finance", "A"), person("al", "Finance", "A"), person("hq", "Finance")
    upload(browser(uploader), path).press("Confirm and post now")
    address = url(Import, "file", Import.objects.get().pk)
    assert [browser(user)(address).answer.streaming for user in (uploader, head, colleague)] == [
        True,
        True,
        sheets == 1,
    ]


def test_an_auditor_sees_the_users_of_their_own_companies(person, browser):
    person("ann", "Finance", "A"), (bea := person("bea", "Finance", "B"))
    auditor = browser(person("auditor", "Auditor", "A"))
    listed = auditor(url(User, "changelist")).answer.context["cl"].result_list
    assert sorted(map(str, listed)) == ["ann", "auditor"]
    assert "bea@example.com" not in auditor(url(User, "change", bea.pk)).text


def test_a_manager_with_no_company_starts_what_has_none_and_is_told_about_the_rest(person, browser):
    (manager := person("new", "Finance manager")).groups.remove(manager.groups.get(name="Head office"))
    dialog = browser(manager)(f"{url(BatchJob, 'add')}?task=staging.post")
    assert "must belong to one of your companies" in dialog.press("Save job", **{"params-kind": "bills"}).text
    assert "is saved as job" in dialog.press("Save job", **{"params-kind": "vendor-invoices"}).text
    with pytest.raises(ValidationError, match="You have no company"):
        mending.repost(kinds["bills"], StagedBill.objects.all(), by=Actor.of(manager))


def test_a_model_that_no_rule_covers_is_closed_unless_it_is_declared_shared(person, settings):
    Contract.objects.create(code="b1", company="B")
    ann = person("ann", "Finance", "A")
    assert not within_reach(Contract.objects.all(), ann).exists()
    settings.BATCHJOBS = settings.BATCHJOBS | {"SHARED_MODELS": ["companies.Contract"]}
    assert within_reach(Contract.objects.all(), ann).exists()
