"""Something on every page."""

from datetime import date

from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext

from batchjobs.api import After, Alerts, BatchHeader, Recurrence
from batchjobs.kit.actors import PROGRAM
from batchjobs.kit.submissions import Submission
from batchjobs.models import ActivePeriod, Alert, Calendar, CalendarDay, Delivery
from batchjobs.server import registration
from batchjobs.testing import run_job
from staging import mending
from staging.api import import_file
from staging.kinds import kinds
from staging.ledger.models import ClosedPeriod, Item, Location, ProductionOrder, StagedInvoice, StagedOutput, Vendor
from staging.models import Import, ImportProfile, InboxFile, Subscription
from staging.testing import post_rows
from tests.builders import command, invoice, staged

OURS = [model for model in admin.site._registry if model._meta.app_label not in ("auth", "each", "companies")]


def url(model, page="change", *args):
    """Of a page of the model, or of an object's own."""
    args = args if isinstance(model, type) else args or [model.pk]
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=args)


def fill(text, file, year=2025):
    """`text` stands wherever a user can type. It needs the vendor V1."""
    header = BatchHeader(text)
    failing = header.add_task("shop.mark", params={"text": text, "fail": True}, caption=text)
    header.add_dependency(header.add_task("shop.noop"), failing)
    header.add_task("shop.spawn", params={"children": [["shop.noop", {}]] * 12})
    header.recurrence, header.alerts = Recurrence(unit="day"), Alerts(popup=True)
    run_job(header.save())
    lines = [f"{text},1,2026-03-02,1.00,EUR", f"V1,{text},2026-03-02,1.00,EUR", f"V1,3,2026-03-02,{text},EUR"]
    command("staging_import", "vendor-invoices", file(*lines))
    item, location = Item.objects.create(number=year, description=text), Location.objects.create(code=f"A{year}")
    order = ProductionOrder.objects.create(number=text, item=item, location=location)
    codes = (location.code, "B", location.code)
    staged(*(StagedOutput(order=order.number, quantity=1, location=code) for code in codes))
    vouchers = [f"{text},{n},2026-03-02,{account},{n},1,{text}" for n in (1, 2) for account in (text, "1")]
    journal = file(*vouchers, header="journal,voucher,posting_date,account,debit,credit,description")
    command("staging_import", "journals", journal, "--currency", "EUR", "--create-accounts")
    post_rows("journals")
    post_rows("vendor-invoices")
    post_rows("production-output")
    registration.register(text, 1, [])
    command("staging_token", text, "--kinds", "items")
    Delivery.objects.create(receiver=text, type="alert", text=text, data={"subject": text})
    InboxFile.objects.create(inbox="sample", name=text, size=1, modified_at=timezone.now(), refusal=text)
    ClosedPeriod.objects.create(start=date(year, 1, 1), end=date(year, 1, 31))
    Calendar.objects.create(name=text)
    ActivePeriod.objects.create(name=text, start="22:00", end="06:00")
    ImportProfile.objects.create(name=text, kind="items")


def fill_every_list(file, member, tab_of):
    fill("Sample", file)
    owner = member("Finance manager")
    header = BatchHeader("Posting", owner=owner, run_by=owner, group="night")
    header.add_task("staging.post", params={"kind": "vendor-invoices"})
    header.recurrence = Recurrence(unit="day")
    run_job(header.save())
    Vendor.objects.create(account="V2", name="Blocked", blocked=True)
    staged(StagedOutput(order="Unknown", quantity=1))
    post_rows("production-output")
    staged(invoice("Waiting", description="Two\nlines"))
    Subscription.objects.create(user=member("Finance"), kind="items")
    CalendarDay.objects.create(calendar=Calendar.objects.get(), date="2026-05-01")
    upload = SimpleUploadedFile("a.csv", file("V1,9,2026-03-02,1.00,EUR").read_bytes())
    tab_of("Finance")(url(Import, "add")).press(gettext("Upload and preview"), kind="vendor-invoices", file=upload)


def add_controls(file, member, settings):
    """A file and a correction that wait for approval, and a sign-off. It needs what `fill` makes."""
    settings.STAGING = settings.STAGING | {"APPROVAL": ["vendor-invoices"]}
    import_file("vendor-invoices", file("Newco,1,2026-03-02,1.00,EUR"))
    failed = StagedInvoice.objects.filter(status="error").first()
    mending.correct(kinds["vendor-invoices"], failed.pk, {"vendor": "V1"}, by=PROGRAM)
    (close := BatchHeader("Close", name="close")).add_task("shop.noop")
    header = BatchHeader("Month end", name="month-end")
    header.add_dependency(header.add_approval("Sign", group="Finance manager"), header.add_task("shop.noop"))
    header.triggers = [After(close.save())]
    run_job(header.save())
    member("Superuser").groups.add(member("Finance manager").groups.get())


def snapshot(ignoring=()):
    """Every table, also those with no page of their own. Seeing a pop-up and signing in are no changes."""
    ignored = {Alert, Alert.popped_up_for.through, Session, Submission, User, *ignoring}
    models = set(apps.get_models(include_auto_created=True)) - ignored
    return {model: list(model._base_manager.order_by("pk").values()) for model in models}
