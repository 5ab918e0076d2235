"""What companies change for those who upload, correct, post and start jobs, and for tokens."""

import json

import pytest
from django.contrib import admin
from django.core import mail
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError
from django.utils import timezone

from batchjobs.alerts.raising import deadline_missed
from batchjobs.api import Alerts, BatchHeader, OnEvent, control_job, job_status, within_reach
from batchjobs.jobs.defining import editing
from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.kit.admin import BaseAdmin
from batchjobs.models import Alert, BatchJob, BatchTask, Client, Run, RunRequest
from batchjobs.testing import run_job, sign_off
from staging import mending
from staging.kinds import kinds
from staging.models import ErrorEntry, FilePart, Import, InboxFile, Selection, Subscription
from staging.posting import notices
from staging.testing import post_rows
from tests.builders import command, invoice, job_of, run_waiting_jobs, staged
from tests.companies.batch_tasks import tell
from tests.companies.models import Contract, StagedBill, StagedClaimLine
from tests.manual import blocks
from tests.posting.test_costs import rows_read
from tests.web.sample import url

pytestmark = pytest.mark.usefixtures("scoped")
BILLS = url(StagedBill, "changelist")


def bill(company, amount=1):
    return StagedBill(company=company, supplier="Acme", amount=amount)


def statuses():
    return list(StagedBill.objects.order_by("pk").values_list("company", "status"))


def upload(open_tab, path, kind="bills"):
    sent = SimpleUploadedFile(path.name, path.read_bytes())
    return open_tab(url(Import, "add")).press("Upload and preview", kind=kind, file=sent)


@pytest.fixture
def ann(person, browser):
    return browser(person("ann", "Finance", "A"))


@pytest.mark.parametrize("inline_bytes", [10**6, 1])
def test_an_upload_with_another_companys_line_is_refused_and_not_kept(ann, bills, settings, inline_bytes):
    settings.STAGING = settings.STAGING | {"INLINE_BYTES": inline_bytes}
    page = upload(ann, bills("A,Acme,1.00", "B,Secret,2.00"))
    run_waiting_jobs()
    assert "Line 3 is of another company" in (page := page.again()).text
    assert ("Secret" in page.text, page.buttons(), FilePart.objects.count(), statuses()) == (False, {}, 0, [])


def test_a_line_with_no_company_is_for_the_head_office(ann, bills, person):
    assert "Line 3 names no company" in upload(ann, path := bills("A,Acme,1.00", ",Acme,2.00")).text
    command("staging_import", "bills", path)
    assert within_reach(StagedBill.objects.all(), person("ann", "Finance", "A")).count() == 1
    assert not within_reach(Import.objects.filter(status="staged"), person("both", "Finance", "A", "B"))


def test_the_command_and_a_task_are_held_to_their_users_and_jobs_companies(bills, person):
    with pytest.raises(CommandError, match="Line 2 is of another company"):
        command("staging_import", "bills", path := bills("B,Acme,1.00"), "--user", person("ann", "Finance", "A"))
    run = run_job(job_of("companies.fetch", {"kind": "bills", "path": str(path)}, scope="A"))
    assert ("another company" in run.tasks.get().reason, statuses()) == (True, [])


def test_a_file_of_several_companies_is_open_only_to_those_who_see_them_all(ann, bills, person, browser):
    number = command("staging_import", "bills", bills("A,Acme,1.00", "B,Acme,2.00"), "--json")["import"]
    both = browser(person("both", "Finance", "A", "B"))
    assert [tab(url(Import, "file", number)).status for tab in (ann, both)] == [404, 200]
    assert (
        "of a file that you may not open" in ann(url(StagedBill, "change", StagedBill.objects.get(company="A").pk)).text
    )


def test_no_correction_moves_a_row_out_of_reach(ann, person, tmp_path):
    row, other = staged(bill("A", -1), bill("B", -1))
    post_rows("bills")
    user = person("ann", "Finance", "A")
    assert "cannot be moved" in ann(url(StagedBill, "change", row.pk)).press("Save", company="B").text
    with pytest.raises(ValidationError, match="cannot be moved"):
        mending.change(kinds["bills"], kinds["bills"].rows, "company", "B", by=Actor.of(user))
    with pytest.raises(ValidationError, match="no longer in Error"):
        mending.correct(kinds["bills"], other.pk, {"company": "A"}, by=Actor.of(user))
    for line in (f"{row.pk},B,Acme,1.00", f"{other.pk},A,Acme,1.00"):
        (path := tmp_path / "export.csv").write_text(f"staged_row_id,company,supplier,amount\n{line}\n")
        assert "Line 2 is of another company" in upload(ann, path).text
    assert list(StagedBill.objects.order_by("pk").values_list("company", "amount")) == [("A", -1), ("B", -1)]


def test_a_row_that_is_moved_takes_its_import_along_and_is_posted_in_its_new_company(bills, person):
    command("staging_import", "bills", bills("A,Acme,-1.00"))
    post_rows("bills")
    changes, both = {"company": "B", "amount": 1}, person("both", "Finance", "A", "B")
    run_job(mending.repost(kinds["bills"], kinds["bills"].rows, by=Actor.of(both), changes=changes).started)
    assert (statuses(), Import.objects.get().companies) == ([("B", "processed")], ["A", "B"])


def errors_seen_by(person, *companies):
    return [within_reach(ErrorEntry.objects.all(), person(name, "Finance", name)).count() for name in companies]


def test_a_rows_errors_move_with_it_to_another_company(person):
    (row,), kind = staged(bill("A", -1)), kinds["bills"]
    post_rows("bills")
    mending.discard(kind, kind.rows, reason="By mistake", by=PROGRAM), mending.restore(kind, kind.rows, by=PROGRAM)
    assert list(ErrorEntry.objects.values_list("company", flat=True)) == ["A", "A"]
    assert errors_seen_by(person, "A", "B") == [2, 0]
    mending.correct(kind, row.pk, {"company": "B"}, by=PROGRAM)
    assert errors_seen_by(person, "A", "B") == [0, 2]


@pytest.mark.parametrize(("copy", "seen"), [(None, [1, 0]), ("B", [0, 0])])
def test_the_row_decides_who_may_see_an_error_whatever_the_entry_says(person, copy, seen):
    staged(bill("A", -1))
    post_rows("bills")
    ErrorEntry.objects.update(company=copy)
    assert errors_seen_by(person, "A", "B") == seen


def test_post_and_re_post_take_only_the_users_own_rows(person, browser):
    staged(*map(bill, "ABC"))
    assert "Job" in browser(person("both", "Finance", "A", "B"))(BILLS).press("Post all that is To be processed").text
    run_waiting_jobs()
    assert [status for _, status in statuses()] == ["processed", "processed", "to_be_processed"]
    staged(bill("A", -1), bill("C", -1))
    post_rows("bills")
    assert mending.repost(kinds["bills"], kinds["bills"].rows, by=Actor.of(person("ann", "Finance", "A"))).done == 1


def test_a_user_with_no_company_posts_nothing(person, browser):
    staged(bill("A"))
    (user := person("new", "Finance")).groups.remove(user.groups.get(name="Head office"))
    assert browser(user)(BILLS).client.post(url(StagedBill, "post"), follow=True).text.count("You have no company") == 1
    assert not BatchJob.objects.exists()


def test_a_job_of_a_company_touches_only_its_rows_and_records():
    staged(bill("A"), bill("B"))
    Contract.objects.bulk_create([Contract(code="a", company="A"), Contract(code="b", company="B")])
    for task in ("companies.post_later", "companies.Renew"):
        run_job(job_of(task, scope="A"))
    assert statuses() == [("A", "processed"), ("B", "to_be_processed")]
    assert [entry.message for entry in ErrorEntry.objects.all()] == ["a has expired"]


def test_a_task_knows_its_company_also_when_it_is_enqueued():
    jobs = [job_of(tell, {"text": "x"}, scope="A"), tell.enqueue({"text": "x"}, scope="B"), tell.enqueue({"text": "x"})]
    assert [run_job(job).tasks.get().result["scope"] for job in jobs] == ["A", "B", None]


def test_a_job_keeps_its_company_once_it_has_run():
    header = BatchHeader.load(job_of("shop.noop", scope="A").pk)
    header.scope = "B"
    run_job(job := header.save())
    header.scope = "A"
    with pytest.raises(ValidationError, match="its company stays"):
        header.save()
    assert BatchHeader.load(job.pk).scope == "B"


def test_staff_start_jobs_for_their_own_company_and_choose_no_tasks_for_a_shared_one(person, browser):
    operator, shared = browser(user := person("op", "Batch operator", "A")), job_of("shop.noop", name="shared")
    form = operator(f"{url(BatchJob, 'add')}?task=shop.noop")
    for company in ("", "B"):
        assert form.press("Save job", companies=company).page.select(".errorlist")
    assert "Company: A" in form.press("Save job").text
    added = operator(f"{url(BatchJob, 'add_task', shared.pk)}?task=shop.noop").press("Save task")
    assert ("belong to one of your companies" in added.text, shared.tasks.count()) == (True, 1)
    assert "Add a task" not in operator(url(BatchJob, "change", shared.pk)).text
    control_job("run", shared, by=user)
    with pytest.raises(PermissionDenied):
        control_job("withhold", job_of("shop.noop", scope="B"), by=user)


def test_only_members_who_see_the_company_are_asked_to_sign_off_or_can(person):
    theirs, other = person("a", "Finance manager", "A"), person("b", "Finance manager", "B")
    (header := BatchHeader("Close", scope="A")).add_approval("Sign", group="Finance manager")
    header.alerts = Alerts(ended=True, email=True, user=other)
    run_job(job := header.save())
    with pytest.raises(ValidationError, match="who may see this job"):
        sign_off(job, other)
    assert sign_off(job, theirs).status == "ended"
    assert ([alert.user for alert in Alert.objects.all()], [one.to for one in mail.outbox]) == (
        [theirs],
        [["a@example.com"]],
    )


def test_each_subscriber_hears_of_the_errors_that_they_may_see(person):
    for user in (person("a", "Finance", "A"), person("c", "Finance", "C"), person("head", "Finance")):
        Subscription.objects.create(user=user, kind="bills")
    staged(bill("A", -1), bill("B", -1), bill("B", -2))
    post_rows("bills")
    notices.alert_subscribers(last_pass=True)
    told = {alert.user.username: alert.subject for alert in Alert.objects.all()}
    assert told == {"a": "Staged bills: 1 new error", "head": "Staged bills: 3 new errors"}


def test_an_inbox_of_a_company_takes_only_its_files_and_only_its_jobs_pass_over_it(settings, tmp_path, bills):
    inbox = {"kind": "bills", "path": tmp_path, "settle_seconds": 0}
    settings.STAGING = settings.STAGING | {"INBOXES": {"a": inbox | {"scope": "A"}, "all": inbox}}
    bills("A,Acme,1.00"), bills("B,Acme,1.00")
    for name, scope in (("a", "B"), ("all", "A")):
        assert run_job(job_of("staging.inbox", {"name": name}, scope=scope)).status == "error"
    assert not InboxFile.objects.exists()
    run_job(job_of("staging.inbox", {"name": "a"}, scope="A"))
    assert (statuses(), len(list((tmp_path / "failed").iterdir()))) == ([("A", "processed")], 1)


def test_a_token_is_held_to_its_companies(client):
    for company in "AB":
        (header := BatchHeader(company, name=company, scope=company)).add_task("shop.noop")
        header.triggers = [OnEvent("go")]
        header.save()
    command("batch_token", "erp", "--jobs", "A,B", "--events", "go", "--companies", "A")
    token = command("staging_token", "erp", "--kinds", "bills", "--renew").strip()

    def send(path, body):
        return client.post(
            f"/api/v1/{path}", json.dumps(body), "application/json", headers={"Authorization": f"Bearer {token}"}
        )

    rows = [{"company": company, "supplier": "Acme", "amount": 1} for company in "AB"]
    assert [send("staging/bills", body).status_code for body in (rows, rows[:1])] == [403, 202]
    assert [send(f"jobs/{name}/runs", {}).status_code for name in "AB"] == [202, 404]
    assert send("events/go", {}).json()["requested"] == 1
    assert ({one.job.name for one in RunRequest.objects.all()}, statuses()) == ({"A"}, [("A", "to_be_processed")])


def test_a_manager_gives_out_tokens_for_their_own_companies_alone(person, browser):
    form = browser(person("a", "Finance manager", "A"))(url(Client, "add"))
    for companies in ("", "A, B"):
        assert "your own companies" in form.press("Save", name="x", kinds="bills", companies=companies).text
    form.press("Save", name="x", kinds="bills")
    assert Client.objects.get().grants == {"kinds": ["bills"], "companies": ["A"]}


def test_kinds_and_jobs_with_no_company_are_open_to_all(ann, vendor):
    [row] = staged(invoice("Shared"))
    listing = ann(url(type(row), "changelist"))
    assert "Shared" in listing.text
    listing.press("Post all that is To be processed")
    assert (
        job_status(within_reach(BatchJob.objects.all(), listing.answer.wsgi_request.user).get())["status"] == "waiting"
    )


def test_a_page_added_later_is_held_without_asking(ann, person, monkeypatch, rf, file):
    staged(bill("A"), bill("B"))
    command("staging_import", "claims", file("A,1,x,1", "B,1,x,1", header="company,number,text,amount"))
    (request := rf.get("/")).user = person("ann", "Finance", "A")

    class Careless(BaseAdmin):
        def get_queryset(self, request):
            return self.model.objects.all()

    assert [Careless(model, admin.site).get_queryset(request).count() for model in (StagedBill, StagedClaimLine)] == [
        1,
        1,
    ]


def test_with_no_scopes_set_up_everyone_sees_everything(settings, ann):
    settings.BATCHJOBS = settings.BATCHJOBS | {"SCOPES": ""}
    staged(bill("A"), bill("B"))
    assert ann(BILLS).answer.context["cl"].result_count == 2


def test_the_manuals_job_posts_its_companys_bills():
    staged(bill("A"), bill("B"))
    exec(blocks("companies.md")[4], manual := {})
    run_job(manual["job"])
    assert statuses() == [("A", "processed"), ("B", "to_be_processed")]


def test_a_job_with_no_company_closes_when_it_touches_them_all_even_if_it_fails(person, bills):
    staged(bill("B"))
    operator = person("op", "Batch operator", "A")
    refused = job_of("companies.fetch", {"kind": "bills", "path": str(bills("B", header="what"))})
    control_job("run", later := job_of("companies.post_later", name="later"), by=operator)
    assert within_reach(BatchJob.objects.all(), operator).count() == 2
    assert [run_job(job).status for job in (refused, later)] == ["error", "error"]
    # The request was refused before anything was read, and its requester must be able to learn why.
    assert (list(within_reach(BatchJob.objects.all(), operator)), statuses()) == ([later], [("B", "to_be_processed")])


def test_a_missed_deadline_reaches_someone_who_may_see_the_job(person):
    deadline_missed(job_of("shop.noop", scope="B", owner=person("op", "Batch operator", "A")), timezone.now())
    assert Alert.objects.values_list("user", "companies").get() == (None, ["B"])


def test_what_is_from_before_a_kind_had_companies_is_for_those_who_see_all(person, bills):
    ann = person("ann", "Superuser", "A")
    command("staging_import", "bills", bills("A,Acme,1.00"), "--user", ann)
    command("staging_import", "bills", bills())
    Contract.objects.create(code="b", company="B")
    run_job(job_of("companies.Renew", scope="A")), run_job(job_of("companies.Renew", scope="B"))
    Import.objects.update(companies=None), Selection.objects.update(companies=[]), BatchJob.objects.update(companies=[])
    job_of("staging.read_upload", {"import_id": Import.objects.first().pk, "stage": False, "post": False, "by": ""})
    assert [within_reach(model.objects.all(), ann).count() for model in (Import, ErrorEntry, BatchJob)] == [0, 0, 0]


def test_someone_held_to_a_company_reaches_no_other_by_a_clean_up_an_event_or_a_dependency(person):
    user = person("op", "Superuser", "A")
    assert run_job(job_of("batchjobs.clean_up", {"days": 0}, scope="A")).status == "error"
    with (
        pytest.raises(ValidationError, match="An event"),
        editing.changing(job_of("shop.noop", scope="A").pk, by=Actor.of(user)) as job,
    ):
        job.triggers.add(OnEvent("theirs").as_cause())
    header = BatchHeader("Shared")
    header.add_dependency(header.add_task("shop.noop"), header.add_approval("Sign", group="Finance manager"))
    with (
        pytest.raises(ValidationError, match="your companies"),
        editing.changing(header.save().pk, by=Actor.of(user)) as job,
    ):
        job.dependencies.clear()


def test_for_someone_held_to_companies_runs_are_counted_less_far_and_jobs_are_not(person, browser):
    """Only a list that is counted to its end can refuse "select all" from a stale tab."""
    jobs = tell.enqueue_many([{"text": "x"}] * 1001, scope="A")
    Run.objects.bulk_create(
        Run(job_id=job, scheduled_for=timezone.now(), date="2026-03-14", is_occurrence=False, status="ready")
        for job in jobs
    )
    held, free = (browser(person(*who)) for who in (("op", "Batch operator", "A"), ("head", "Batch operator")))
    runs = url(Run, "changelist")
    assert ("more than 1,000" in held(runs).text, "more than 1,000" in free(runs).text) == (True, False)
    assert "more than 1,000" not in held(url(BatchJob, "changelist") + "?made=all").text


def test_a_page_of_jobs_reads_the_tasks_of_those_jobs_only(person):
    tell.enqueue_many([{"text": "x"}] * 3000)
    db.execute("ANALYZE batchjobs_batchjob, batchjobs_batchtask")
    page = within_reach(BatchJob.objects.order_by("-pk"), person("op", "Batch operator", "A"))[:50]
    assert (rows_read(lambda: list(page), BatchTask) < 500, len(page)) == (True, 50)
