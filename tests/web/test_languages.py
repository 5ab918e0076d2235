"""Every page in a pseudo-language, and the German and French catalogues."""

import re
from collections import defaultdict
from pathlib import Path

import django
import pytest
from babel.messages.pofile import read_po
from django.contrib.admin.models import LogEntry
from django.utils import translation

from batchjobs.models import Alert
from staging.ledger.models import StagedInvoice
from staging.testing import post_rows
from tests.builders import invoice, staged
from tests.processes import ROOT
from tests.web import pseudo_language
from tests.web.sample import add_controls, fill_every_list, snapshot, url
from tests.web.test_every_page import crawl, things_to_do, to_the_end, undone

# What the sample's users typed, and what the tests' own apps call things.
DATA = {"Sample"}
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


def pages_and_answers(home):
    """Every page, and what each button and list action leads to. The changes last until the next one is asked for."""
    yield from (tabs := list(crawl(home)))
    for do in {name: do for tab in tabs for name, do in things_to_do(tab)}.values():
        with undone():
            yield do()
        with undone():
            yield to_the_end(do)[1]


def texts_of(tab):
    if "text/html" not in tab.answer["Content-Type"]:
        return
    for quoted in tab.page.select("pre, code, script, textarea, .field-traceback"):
        quoted.clear()
    yield from tab.page.stripped_strings
    for element in tab.page.select("*"):
        names = ["title", "aria-label", "placeholder", "alt", *(["value"] if element.get("type") == "submit" else [])]
        yield from filter(None, map(element.get, names))


@pytest.mark.slow
def test_no_page_has_text_that_is_not_marked(in_pseudo_language, make_sample, tab_of):
    make_sample()
    unmarked, views = defaultdict(set), set()
    for tab in pages_and_answers(tab_of("Superuser")("/admin/")):
        views.add(tab.view)
        assert tab.status == 200, tab.url
        for text in texts_of(tab):
            if words := set(re.findall("[A-Za-z]{2,}", CODES.sub(" ", text))) - DATA:
                unmarked[" ".join(sorted(words))].add((tab.view, text[:100]))
    assert not unmarked, "\n".join(f"{words}: {min(places)}" for words, places in unmarked.items())
    assert len(views) > 70


@pytest.mark.slow
def test_nothing_is_stored_in_the_language_of_whoever_pressed_the_button(settings, catalogue, make_sample, tab_of):
    settings.LOCALE_PATHS = [catalogue]
    make_sample()
    home, stored = tab_of("Superuser")("/admin/"), set()
    with translation.override(pseudo_language.CODE):
        assert pseudo_language.WIDE_LETTER.search(home.again().text)
        for _ in pages_and_answers(home.again()):
            # Django's own log has always been in its user's language.
            tables = snapshot(ignoring=[LogEntry]) | {Alert: list(Alert.objects.values())}
            values = ((model, *cell) for model, rows in tables.items() for row in rows for cell in row.items())
            stored |= {
                (model.__name__, name, str(value)[:80])
                for model, name, value in values
                if pseudo_language.WIDE_LETTER.search(str(value))
            }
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
        page.submit(page.page.select_one(".bj-form input[type=submit]"), {"vendor": "V1"})
    mended = StagedInvoice.objects.get()
    assert (mended.vendor, str(mended.invoice_date), f"{mended.amount:.2f}") == ("V1", "2026-03-02", "1244.50")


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
