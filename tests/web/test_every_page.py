"""Walks all pages, forms and list actions by their links, so that a page added later is held to the same rules."""

import json
import re
from collections import Counter
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlsplit

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.db import transaction
from django.urls import resolve

from batchjobs.kit.admin import BaseAdmin
from batchjobs.models import BatchJob, Calendar, Client
from staging.ledger.models import StagedInvoice, StagedOutput, Vendor, VendorTransaction
from tests.builders import invoice, staged
from tests.web.sample import OURS, fill, fill_every_list, snapshot, url
from tests.web.tabs import Tab, values_of

TYPED = {"reason": "Why not", "name": "New", "account": "V77", "code": "C", "kinds": "items", "value": "2026-04-01"}
INTERNAL = [
    r"(?<![\w.-])(?!batch_|staging_)[a-z]+_[a-z_]+\b",  # but for the names of commands
    r"\b(?:True|False)\b",
    r"\w+ object \(",
    r"Select .* to (?:view|change)",
    r"\b1 rows\b",
]


@pytest.fixture(autouse=True)
def sample(vendor, file, member, tab_of):
    fill_every_list(file, member, tab_of)


def crawl(first, within=("/admin/batchjobs", "/admin/staging")):
    """Follows each link. Of one view it opens four objects, one filter, and the form of each task that has one."""
    tabs, seen, opened = [first], set(), Counter()
    for tab in tabs:
        yield tab
        for link in (link for link in tab.links() if link not in seen):
            seen.add(link)
            address = urlsplit(link)
            if address.path.startswith(within) and "__fk__" not in link and "_changelist_filters" not in link:
                has_form = address.query.startswith(("task=staging", "task=batchjobs"))
                opened[
                    alike := (resolve(address.path).url_name, address.query if has_form else bool(address.query))
                ] += 1
                if opened[alike] <= (1 if address.query else 4):
                    tabs.append(Tab.open(first.client, link))


def things_to_do(tab):
    """A call for each button and list action."""
    for label, button in tab.buttons().items():
        if button.name != "a" and button.get("name") not in ("index", "_addanother", "_continue"):
            yield f"{tab.view}: {label}", partial(tab.submit, button, typed_into(button))
    for action in tab.actions() if "?" not in tab.url else ():
        yield f"{tab.view}: {action}", partial(tab.act, action)


def typed_into(button):
    empty = button.find_parent("form").select("input[name]:not([value], [type=hidden]), [name=kinds]")
    return {field["name"]: TYPED[field["name"]] for field in empty if field["name"] in TYPED}


def to_the_end(do):
    """Answers the question that follows, if one does. Returns the last call and where it led."""
    tab = do()
    if not tab.page.select("[name=asked], [name=post][value=yes]"):
        return do, tab
    button = tab.page.select_one("#content input[type=submit]")
    answer = partial(tab.submit, button, typed_into(button))
    return answer, answer()


def internal_names(tab):
    """What a programmer would write, outside the places that quote code or a file."""
    is_download = "attachment" in tab.answer.get("Content-Disposition", "")
    if is_download or not tab.view.startswith(("index", "batchjobs", "staging")):
        return []
    for quoted in tab.page.select("pre, code, .field-traceback, select, script"):
        quoted.clear()
    return re.findall("|".join(INTERNAL), " ".join(tab.page.get_text(" ").split()))


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


@pytest.mark.parametrize(
    "role",
    [
        "Auditor",
        *(pytest.param(role, marks=pytest.mark.slow) for role in ("Batch operator", "Finance", "Finance manager")),
    ],
)
def test_no_link_or_button_that_a_role_is_shown_is_refused(tab_of, role):
    tabs = list(crawl(tab_of(role)("/admin/"), within="/admin/"))
    assert {tab.url: tab.status for tab in tabs if tab.status != 200} == {}
    assert len({tab.view for tab in tabs}) > 20
    for name, do in {name: do for tab in tabs for name, do in things_to_do(tab)}.items():
        with undone():
            tabs.append(last := to_the_end(do)[1])
            assert (name, last.status) == (name, 200)
    misreading = "input[type=number], input[type=date], input[type=datetime-local]"
    assert {tab.url: found for tab in tabs if (found := tab.page.select(misreading))} == {}
    assert {tab.url: found for tab in tabs if (found := internal_names(tab))} == {}


@pytest.mark.slow
def test_whatever_is_sent_twice_is_done_once(tab_of):
    to_do = {name: do for tab in crawl(tab_of("Superuser")("/admin/")) for name, do in things_to_do(tab)}
    before, changing = snapshot(), []
    for name, do in to_do.items():
        with undone():
            last, _ = to_the_end(do)
            if (once := snapshot()) != before:
                changing.append(name)
                again = last()
                assert "sent twice" in again.text or "already exists" in again.text, name  # the latter in a pop-up
                assert snapshot() == once, name
    assert len(changing) > 40


@pytest.mark.slow
def test_select_all_never_reaches_what_came_after_the_list_was_opened(tab_of, file):
    lists = {model: tab_of("Superuser")(url(model, "changelist")) for model in OURS}
    newest = {model: max(model._base_manager.values_list("pk", flat=True), default=0) for model in OURS}
    fill("Later", file, year=2024)
    staged(invoice("Waiting too"))
    before, changed = snapshot(), set()
    for model, tab in lists.items():
        for action in tab.actions() if model in before else ():
            with undone():
                to_the_end(partial(tab.act, action))
                after = snapshot()
            assert all(row in after[model] for row in before[model] if row["id"] > newest[model]), (model, action)
            changed |= {model} if after[model] != before[model] else set()
    assert changed >= {BatchJob, StagedInvoice, StagedOutput, VendorTransaction, Client}


@pytest.mark.slow
def test_every_form_of_a_stored_object_knows_what_it_showed_and_saves_no_change_that_nobody_made(tab_of):
    home = tab_of("Superuser")("/admin/")
    before, walked = snapshot(ignoring=[LogEntry]), set()
    for tab in crawl(home):
        label = next((label for label in ("Save", "Save task", "Save recurrence") if label in tab.buttons()), None)
        if label is None or "/add/" in tab.url:
            continue
        form = tab.buttons()[label].find_parent("form")
        if not form.select("[name=_seen]"):  # a row has a version instead
            names = {field["name"] for field in form.select(":is(input, select, textarea)[name]")}
            edited = {re.sub(r"^start_[01]$", "start", name) for name in names if "__prefix__" not in name}
            own = {
                name
                for name in edited
                if not name.startswith(("_", "csrf", "initial-")) and not name.endswith(("_FORMS", "job"))
            }
            shown = {name for field in form.select("[name=_shown]") for name in json.loads(field["value"])}
            assert own <= shown, tab.url
        assert not tab.press(label).page.select(".errorlist") or "It came as" in tab.text, tab.url
        assert snapshot(ignoring=[LogEntry]) == before, tab.url
        walked.add(tab.view)
    assert len(walked) > 12


def test_a_second_record_with_the_values_of_a_stored_one_is_never_a_server_error(tab_of):
    refused = []
    for model in OURS:
        stored = model._base_manager.last()
        if (form := tab_of("Superuser")(url(model, "add"))).status != 200 or not stored or "Save" not in form.buttons():
            continue
        same = values_of(tab_of("Superuser")(url(stored)).page)
        typed = {name: value for name, value in same.items() if not re.match(r"_|csrf|.*-", name)}
        with undone():
            answer = form.press("Save", **typed)
        assert (model, answer.status) == (model, 200)
        refused += [model] if "already exists" in answer.text else []
    assert {Client, Calendar, Vendor} <= set(refused)


def test_every_admin_of_ours_stands_on_the_base_that_keeps_these_rules():
    assert [model for model in OURS if not isinstance(admin.site.get_model_admin(model), BaseAdmin)] == []
