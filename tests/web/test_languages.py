"""Every page in a pseudo-language, and the German and French catalogues."""

import getpass
import re
import socket
from collections import defaultdict
from copy import copy
from itertools import chain
from pathlib import Path
from zoneinfo import available_timezones

import django
import pytest
from babel.messages.pofile import read_po
from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group
from django.utils import translation
from django.utils.text import capfirst

from batchjobs.models import Alert
from batchjobs.tasks import registry
from staging.kinds import kinds
from staging.ledger.models import StagedInvoice
from staging.testing import post_rows
from tests.builders import invoice, staged
from tests.processes import ROOT
from tests.web import pseudo_language
from tests.web.sample import add_controls, fill_every_list, snapshot, url
from tests.web.test_every_page import crawl, things_to_do, to_the_end, undone

# What the sample's users typed, the columns of its files, and the parameters of its tasks.
DATA = {
    *("Sample", "sample", "Sign", "Month", "month", "end", "Close", "close", "Test", "test", "Posting"),
    *("Acme", "Ltd", "Newco", "Blocked", "Unknown", "Waiting", "Two", "lines", "Why", "not", "New", "child", "file"),
    *(
        "default",
        "Default",
        "night",
        "Night",
        "superuser",
        "finance",
        "manager",
        "vendor",
        "amount",
        "currency",
        "alert",
    ),
    *("Fail", "fail", "failed", "true", "Text", "text", "Children", "children", "group", "kind", "kinds", "ValueError"),
}
# Codes, names with a digit, dot or underscore, and the options of commands are the same in every language.
CODES = re.compile(r"\b[A-Z_]{2,}\b|[\w./-]*[\d_@][\w./-]*|\w+(?:[./]\w+)+|--[a-z-]+", re.ASCII)


@pytest.fixture(scope="session")
def catalogue(tmp_path_factory):
    pseudo_language.write_catalogue(folder := tmp_path_factory.mktemp("locale"))
    return folder


@pytest.fixture
def in_pseudo_language(settings, catalogue):
    settings.LOCALE_PATHS, settings.LANGUAGE_CODE = [catalogue], pseudo_language.CODE
    with translation.override(pseudo_language.CODE):
        yield


@pytest.fixture
def make_sample(vendor, file, member, tab_of, settings):
    """The tests make the sample themselves, once they have chosen the project's language."""

    def make():
        fill_every_list(file, member, tab_of)
        add_controls(file, member, settings)

    return make


def answers(tabs):
    """What each button and list action leads to. Its changes last until the next answer is asked for."""
    for do in {name: do for tab in tabs for name, do in things_to_do(tab)}.values():
        with undone():
            yield (first := do())
            yield to_the_end(lambda first=first: first)[1]


def names_that_are_not_ours():
    """Matches what the tests' own apps call things, and the names of kinds, roles, time zones and this machine."""
    theirs = [app for app in apps.get_app_configs() if app.name.startswith("tests.")]
    models = [model._meta for app in theirs for model in app.get_models()]
    tasks = [task for name, task in registry.tasks.items() if not name.startswith(("batchjobs.", "staging."))]
    names = {
        *(app.verbose_name for app in theirs),
        *(capfirst(model.verbose_name_plural) for model in models),
        *(text for task in tasks for text in (task.caption, task.summary) if text),
        *(*kinds, *Group.objects.values_list("name", flat=True), *available_timezones()),
        *(socket.gethostname(), getpass.getuser()),
    }
    longest_first = sorted(map(str, names), key=len, reverse=True)
    return re.compile(rf"(?<![A-Za-z])(?:{'|'.join(map(re.escape, longest_first))})(?![A-Za-z])")


def texts_of(tab):
    if "text/html" not in tab.answer["Content-Type"]:
        return
    page = copy(tab.page)
    # A timeline's bars cut the names of tasks at any letter.
    for quoted in page.select("pre, code, script, textarea, .field-traceback, .bj-timeline text"):
        quoted.clear()
    yield from page.stripped_strings
    for element in page.find_all():
        names = ["title", "aria-label", "placeholder", *(["value"] if element.get("type") == "submit" else [])]
        yield from filter(None, map(element.get, names))


@pytest.mark.slow(once=True)
def test_no_page_has_text_that_is_not_marked(in_pseudo_language, make_sample, tab_of):
    make_sample()
    unmarked, views, others = defaultdict(set), set(), names_that_are_not_ours()
    pages = list(crawl(tab_of("Superuser")("/admin/")))
    for tab in chain(answers(pages), pages):
        views.add(tab.view)
        assert tab.status == 200, tab.url
        for text in texts_of(tab):
            if words := set(re.findall("[A-Za-z]{2,}", CODES.sub(" ", others.sub(" ", text)))) - DATA:
                unmarked[" ".join(sorted(words))].add((tab.view, text[:100]))
    assert not unmarked, "\n".join(f"{words}: {min(places)}" for words, places in unmarked.items())
    assert len(views) > 70


@pytest.mark.slow(once=True)
def test_nothing_is_stored_in_the_language_of_whoever_pressed_the_button(settings, catalogue, make_sample, tab_of):
    settings.LOCALE_PATHS = [catalogue]
    make_sample()
    home, stored = tab_of("Superuser")("/admin/"), set()
    with translation.override(pseudo_language.CODE):
        assert pseudo_language.WIDE_LETTER.search(home.again().text)
        for _ in answers(list(crawl(home.again()))):
            # Django's own log has always been in its user's language.
            tables = snapshot(ignoring=[LogEntry]) | {Alert: list(Alert.objects.values())}
            for model, rows in tables.items():
                if pseudo_language.WIDE_LETTER.search(text := str(rows)):
                    stored |= {
                        (model.__name__, found) for found in re.findall(r"'\w+': [^:]{0,40}[Ａ-ｚ].{0,40}", text)
                    }
                    stored.add((model.__name__, ""))
    assert not stored, "\n".join(map(str, sorted(stored)))


@pytest.mark.parametrize(
    ("language", "amount", "day"), [("de", "1.244,50 EUR", "02.03.2026"), ("fr", "1 244,50 EUR", "02/03/2026")]
)
def test_amounts_and_dates_follow_the_locale_and_come_back_unchanged(vendor, tab_of, settings, language, amount, day):
    settings.LANGUAGE_CODE, settings.USE_THOUSAND_SEPARATOR = language, True
    [row] = staged(invoice(vendor="V9", amount="1244.50", pk=12_345))
    with translation.override(language):
        post_rows("vendor-invoices")
        listed = tab_of("Finance")(url(StagedInvoice, "changelist"))
        assert (amount in listed.text, day in listed.text, "not found" in listed.text) == (True, True, False)
        page = tab_of("Finance")(url(row))
        assert page.page.select_one("[name=amount]")["value"] == "1244,50"
        page.submit(page.page.select_one(".bj-form input[type=submit]"), {"vendor": "V1"})
    mended = StagedInvoice.objects.get()
    assert (mended.vendor, str(mended.invoice_date), f"{mended.amount:.2f}") == ("V1", "2026-03-02", "1244.50")


def test_the_summary_of_each_built_in_task_is_translated():
    """A summary is its function's docstring, which the catalogues' tools do not see."""
    ours = [
        task for name, task in registry.tasks.items() if name.startswith(("batchjobs.", "staging.")) and task.listed
    ]
    english = [task.summary for task in ours]
    with translation.override("de"):
        assert [text for task, text in zip(ours, english, strict=True) if text and task.summary == text] == []
    assert len(ours) > 3


def messages_in(path):
    with path.open("rb") as file:
        return {(message.context, message.id): message for message in read_po(file) if message.id}


@pytest.mark.parametrize("language", ["de", "fr"])
def test_a_translation_keeps_its_placeholders_and_changes_none_of_djangos_words(language):
    ours = messages_in(ROOT / f"batchjobs/locale/{language}/LC_MESSAGES/django.po")
    for message in ours.values():
        pairs = zip(message.id, message.string, strict=True) if message.pluralizable else [(message.id, message.string)]
        for english, translated in pairs:
            assert set(pseudo_language.FIXED.findall(translated)) == set(pseudo_language.FIXED.findall(english))
    # Django merges all catalogues, so ours would change the host's own pages.
    for part in ("conf", "contrib/admin", "contrib/auth"):
        theirs = messages_in(Path(django.__file__).parent / part / f"locale/{language}/LC_MESSAGES/django.po")
        assert {
            key: ours[key].string for key in ours.keys() & theirs.keys() if ours[key].string != theirs[key].string
        } == {}
