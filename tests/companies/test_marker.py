"""Company B has a marker in everything. Nobody of company A ever sees it, or changes anything of B's."""

import io
import re
import zipfile
from itertools import product

import pytest
from django.apps import apps
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.urls import reverse

from batchjobs.api import After, Alerts, BatchHeader, Recurrence, run_job_now
from batchjobs.kit.actors import Actor
from batchjobs.models import ActivePeriod, Alert, BatchGroup, BatchJob, Delivery
from batchjobs.testing import run_job, run_task
from staging import mending
from staging.kinds import kinds
from staging.models import Approval, ErrorEntry, Import, InboxFile, Subscription
from staging.posting import notices
from staging.posting.start import start_posting
from tests.builders import command, job_of
from tests.companies.models import Contract, StagedBill, StagedClaim
from tests.web.sample import snapshot, url
from tests.web.test_every_page import crawl, things_to_do, to_the_end, undone

MARKER = re.compile(r"zebra|7,?777", re.I)
FIRST_ID = 10**9  # of B's, in every table
ROLES = ["Finance", "Finance manager", "Batch operator", "Auditor", "Superuser"]


def build(company, word, amount, person, bills, file, settings, tmp_path):
    clerk, lines = (
        person(f"clerk-{word}", "Finance", company),
        [f"{company},{word},{amount}", f"{company},{word},-{amount}"],
    )
    path = bills(*lines, f"{company},{word},{word}").rename(tmp_path / f"{word}.csv")
    command("staging_import", "bills", path, "--user", clerk)
    claims = file(f"{company},{word},{word},-{amount}", header="company,number,text,amount")
    command("staging_import", "claims", claims.rename(tmp_path / f"{word} claims.csv"))
    for kind in ("bills", "claims"):
        run_job(start_posting(kinds[kind], by=Actor.of(clerk)))
    command("staging_import", "bills", bills(f"{company},{word} waits,{amount}"))
    notices.alert_subscribers(last_pass=True)

    settings.STAGING = settings.STAGING | {"APPROVAL": ["bills"]}
    command("staging_import", "bills", bills(f"{company},{word} asks,{amount}").rename(tmp_path / f"{word} asks.csv"))
    failed = StagedBill.objects.filter(company=company, status="error").order_by("pk").last()
    mending.correct(kinds["bills"], failed.pk, {"supplier": f"{word} mended"}, by=Actor.of(clerk))
    settings.STAGING = settings.STAGING | {"APPROVAL": []}

    header = BatchHeader(word, name=word, scope=company, serial_key="shared", group="night", active_period="Always")
    told = header.add_task("companies.tell", params={"text": word}, caption=word)
    header.add_task("companies.tell", params={"text": word, "fail": True}, caption=word, ignore_failure=True)
    header.add_dependency(header.add_approval(word, group="Finance manager"), told)
    header.recurrence, header.alerts = Recurrence(unit="day"), Alerts(popup=True, everyone=True)
    run_job(header.save())
    run_job_now(word, {"note": word})
    failing = BatchHeader(f"{word} fails", name=f"{word}-fails", scope=company)
    failing.add_task("companies.tell", params={"text": word, "fail": True})
    failing.alerts = Alerts(popup=True, everyone=True)
    run_job(failing.save())

    Contract.objects.create(code=word, company=company)
    run_job(job_of("companies.Renew", scope=company))
    command("staging_token", word, "--kinds", "bills", "--companies", company)
    (folder := tmp_path / company).mkdir()
    (folder / f"{word}.csv").write_text(f"company,supplier,amount\n{company},{word} in,{amount}\n")
    (folder / f"{word} broken.csv").write_text(f"{word}\n{word}\n")
    inbox = {"kind": "bills", "path": folder, "settle_seconds": 0, "scope": company}
    settings.STAGING = settings.STAGING | {"INBOXES": settings.STAGING["INBOXES"] | {f"of-{word}": inbox}}
    run_job(job_of("staging.inbox", {"name": f"of-{word}"}, scope=company))


@pytest.fixture
def of_b(scoped, person, bills, file, settings, tmp_path, browser):
    """Builds both companies, and returns a function that reads all that is B's."""
    ActivePeriod.objects.create(name="Always", start="00:00", end="00:00")
    for role in ROLES:
        Subscription.objects.create(user=person(role, role, "A"), kind="bills", popup=True)
    build("A", "apple", "12.00", person, bills, file, settings, tmp_path)
    control = BatchJob.objects.get(name="apple")
    with connection.cursor() as cursor:
        cursor.execute("SELECT sequencename FROM pg_sequences WHERE last_value IS NULL OR last_value < %s", [FIRST_ID])
        for (sequence,) in cursor.fetchall():
            cursor.execute(f'ALTER SEQUENCE "{sequence}" RESTART WITH {FIRST_ID}')  # undone with the test
    BatchJob.objects.filter(pk=control.pk).update(serial_key="")
    control.runs.update(serial_key="")
    build("B", "zebra", "7777.00", person, bills, file, settings, tmp_path)

    # What is of both companies, and so is only for the head office.
    both = bills("A,apple too,3.00", "A,apple too,-3.00", "B,zebra too,7777.00").rename(
        tmp_path / "zebra and apple.csv"
    )
    command("staging_import", "bills", both)
    upload = SimpleUploadedFile("zebra unread.csv", b"zebra\nzebra\n")
    browser(person("head", "Finance"))(url(Import, "add")).press("Upload and preview", kind="bills", file=upload)
    run_task("companies.Renew")
    for task, params in (("staging.post", {"kind": "claims"}), ("companies.post_later", {})):
        (header := BatchHeader("zebra and all")).add_task(task, params=params)
        header.alerts = Alerts(ended=True, popup=True)
        run_job(header.save())
    notices.alert_subscribers(last_pass=True)
    Delivery.objects.create(receiver="ops", type="alert", text="zebra", data={})
    theirs = {
        model: {row["id"] for row in rows if row.get("id") and str(row["id"]).isdigit() and row["id"] >= FIRST_ID}
        for model, rows in snapshot().items()
    }
    theirs[StagedBill] = set(StagedBill.objects.filter(company="B").values_list("pk", flat=True))
    for shared in (ErrorEntry, apps.get_model("batchjobs", "AuditEntry")):
        theirs[shared] -= set(
            shared.objects.filter(kind="bills", row_id__in=StagedBill.objects.filter(company="A")).values_list(
                "pk", flat=True
            )
        )
    theirs[Alert] = set(Alert.objects.filter(pk__gte=FIRST_ID).exclude(companies=["A"]).values_list("pk", flat=True))

    # What is open to A, and leans on B's.
    (group_close := BatchHeader("Group close")).add_task("shop.noop")
    group_close.triggers = [After("apple-fails", "zebra-fails", condition="error")]
    group_close = group_close.save()
    for name in ("apple-fails", "zebra-fails"):
        run_job(name, params={})
    run_job(group_close)
    follower = BatchHeader.load("zebra-fails")
    follower.triggers = [After("apple")]
    follower.save()

    def read():
        found = {
            model: list(model._base_manager.filter(pk__in=ids).order_by("pk").values())
            for model, ids in theirs.items()
            if ids
        }
        return {model: rows for model, rows in found.items() if model not in (BatchGroup,)}

    read.ids = theirs
    return read


def all_of(answer):
    content = b"".join(answer.streaming_content) if answer.streaming else answer.content
    if content.startswith(b"PK"):
        book = zipfile.ZipFile(io.BytesIO(content))
        content = b" ".join(map(book.read, book.namelist()))
    text = re.sub(
        r'<(svg|path|rect|text|g|line)\b[^>]*>|value="[^"]{20,}"|msg_\w+|SHA-256 \w+',
        "",
        content.decode(errors="replace"),
    )
    return f"{answer.get('Content-Disposition', '')} {text}"


def assert_unmarked(answer, what):
    text = all_of(answer)
    assert not (found := MARKER.search(text)), f"{what}: …{text[max(found.start() - 200, 0) : found.end() + 80]}"
    assert answer.status_code < 500, what


def addresses_with_ids(ids):
    """Every registered URL, with each of B's ids that could fit it."""
    others = [min(ids[model]) + step for model in (BatchJob,) for step in range(8)]
    for model, model_admin in admin.site._registry.items():
        own = sorted(ids.get(model, ()))[:8] if model._meta.app_label != "auth" else []
        for pattern in (one for one in model_admin.urls if one.name):
            names = list(pattern.pattern.regex.groupindex)
            is_own = str(pattern.pattern).startswith("<")
            first = own if is_own else others
            rest = [
                ["run", "cancel", "copy", "withhold"] if name == "control" else [FIRST_ID, FIRST_ID + 1]
                for name in names[1:]
            ]
            for arguments in product(first, *rest) if names else [()]:
                yield reverse(f"admin:{pattern.name}", args=arguments)


@pytest.mark.slow(once=True)
@pytest.mark.parametrize("role", ROLES)
def test_nobody_of_a_sees_the_marker_or_changes_anything_of_b(of_b, person, browser, role):
    before, open_tab = of_b(), browser(person(role, role, "A"))
    tabs = list(crawl(open_tab("/admin/"), within=("/admin/batchjobs", "/admin/staging", "/admin/companies")))
    for tab in tabs:
        assert_unmarked(tab.answer, tab.url)
        assert tab.status == 200, tab.url
    assert sum("apple" in tab.text for tab in tabs) > 10
    client = tabs[0].client

    with undone():
        for address in addresses_with_ids(of_b.ids):
            if address.startswith(("/admin/batchjobs", "/admin/staging/", "/admin/companies")):
                assert_unmarked(client.get(address), address)
                answers = {"answered": 1, "reason": "x", "answer": "Approve", "_approve": 1, "attempt": 1, "_stage": 1}
                assert_unmarked(client.post(address, answers), f"POST {address}")
        for model, query in product((StagedBill, StagedClaim, ErrorEntry), ("like_entry", "import", "row_id", "id")):
            for pk in (FIRST_ID, FIRST_ID + 1):
                assert_unmarked(client.get(url(model, "changelist"), {query: pk}), query)
        for extension in ("csv", "xlsx"):
            period = {"start": "2000-01-01", "end": "2100-01-01", "format": extension}
            assert_unmarked(client.get(url(Import, "audit_trail"), period), "audit trail")
        assert_unmarked(client.get(url(BatchJob, "preview"), {"job": FIRST_ID}), "preview")
        assert_unmarked(client.get("/admin/"), "messages")
        assert of_b() == before

    to_do = {name: do for tab in tabs for name, do in things_to_do(tab) if "staging_ledger" not in name}
    for model in (StagedBill, StagedClaim, ErrorEntry, BatchJob, Alert, Import, Approval, InboxFile):
        listing = open_tab(url(model, "changelist"))
        forged = [model(pk=pk) for pk in of_b.ids[model]]
        to_do |= {
            f"{model} {action}": lambda t=listing, a=action, f=forged: t.act(a, *f) for action in listing.actions()
        }
    for name, do in to_do.items():
        with undone():
            assert_unmarked(to_the_end(do)[1].answer, name)
            for job in BatchJob.objects.filter(status="waiting", caption__icontains="post"):
                run_job(job)
            assert of_b() == before, name


@pytest.mark.slow(once=True)
def test_the_head_office_sees_the_marker_on_each_sort_of_page(of_b, person, browser):
    """So the test above looks where something could be."""
    tabs = crawl(
        browser(person("boss", "Superuser"))("/admin/"),
        within=("/admin/batchjobs", "/admin/staging", "/admin/companies"),
    )
    marked = {tab.view for tab in tabs if MARKER.search(all_of(tab.answer))}
    lists = (
        "companies_stagedbill companies_stagedclaim staging_errorentry staging_import staging_approval batchjobs_client"
    )
    lists += " staging_inboxfile batchjobs_batchjob batchjobs_run batchjobs_taskrun batchjobs_alert batchjobs_delivery"
    assert marked >= {"index", "staging_errorentry_causes", *(f"{name}_changelist" for name in lists.split())}
