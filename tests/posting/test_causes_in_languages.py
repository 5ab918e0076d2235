"""Errors group by cause, whatever language the project had when each was logged."""

import pytest
from django.core.exceptions import ValidationError
from django.utils import translation
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy

from batchjobs.api import Retry
from batchjobs.kit.actors import PROGRAM
from batchjobs.models import Alert
from staging import mending
from staging.api import RowError
from staging.erasing.erasure import erase
from staging.errors import errorlog
from staging.errors.causes import causes_of, same_cause
from staging.kinds import kinds
from staging.models import ErrorEntry, Subscription
from staging.posting.notices import alert_subscribers
from staging.testing import post_rows, stage_file
from tests.builders import invoice, staged

pytestmark = pytest.mark.django_db
KIND = kinds["vendor-invoices"]
# Django's own catalogue has this text.
ENGLISH, GERMAN = "This field is required.", "Dieses Feld ist zwingend erforderlich."
REQUIRED = gettext_lazy(ENGLISH)


@pytest.fixture
def fail(monkeypatch):
    """Posts a new row, whose kind's code raises the given error."""

    def post(error, activating=None):
        def post_many(rows):
            if activating:
                translation.activate(activating)
            raise error

        monkeypatch.setattr(KIND.code, "post_many", post_many)
        [row] = staged(invoice())
        post_rows(KIND.name)
        return ErrorEntry.objects.get(row_id=row.pk)

    return post


@pytest.fixture
def in_both(fail, settings):
    english = fail(RowError("MISSING", REQUIRED))
    settings.LANGUAGE_CODE = "de"
    return english, fail(RowError("MISSING", REQUIRED))


def groups():
    return [(group.cause, group.tally.rows) for group in causes_of(KIND, 10, PROGRAM)]


def test_errors_from_before_and_after_a_change_of_language_are_one_group(in_both, fail):
    english, german = in_both
    fail(RowError("MISSING", "Another cause"))
    assert [(entry.cause, entry.english_cause) for entry in in_both] == [(ENGLISH, ""), (GERMAN, ENGLISH)]
    assert groups() == [(GERMAN, 2), ("Another cause", 1)]
    for entry in in_both:
        assert set(same_cause(KIND, entry.pk, PROGRAM)) == {english, german}


@pytest.mark.parametrize(
    "error", [RowError("MISSING", "Row 7", cause=REQUIRED), ValidationError(REQUIRED), Retry(REQUIRED)]
)
def test_every_way_to_fail_keeps_a_lazy_text_lazy(error, fail, settings):
    fail(error)
    settings.LANGUAGE_CODE = "de"
    fail(error)
    [(cause, rows)] = groups()
    assert (cause.endswith(GERMAN), rows) == (True, 2)


def test_an_alert_lists_them_as_one_cause(admin_user, request):
    Subscription.objects.create(user=admin_user, kind=KIND.name, popup=True)
    request.getfixturevalue("in_both")
    alert_subscribers(last_pass=True)
    [line] = Alert.objects.get().message.splitlines()
    assert line.startswith(f"{GERMAN} (2 ")


def test_restored_rows_stay_in_their_group(in_both):
    mending.discard(KIND, KIND.rows, "By mistake", by=PROGRAM)
    mending.restore(KIND, KIND.rows, by=PROGRAM)
    assert groups() == [(GERMAN, 2)]


def test_a_language_that_the_kinds_code_activates_is_not_stored(fail):
    entry = fail(RowError("MISSING", REQUIRED), activating="de")
    assert (entry.message, entry.cause, entry.english_cause) == (ENGLISH, ENGLISH, "")


def test_erasing_reaches_the_english_cause(file, settings):
    debits, payer = kinds["debits"], "Cecilia Xylophon"
    lines = (f"R1,{payer},DE89QZQZ00532013000,,10", "R2,Someone Else,DE89QZQZ00532013001,,10")
    stage_file("debits", file(*lines, header="reference,payer,iban,born,amount"))
    settings.LANGUAGE_CODE = "de"
    own, other = debits.rows.order_by("pk")
    error = RowError("MISSING", format_lazy("{}: {}", payer, REQUIRED))
    errorlog.log(debits, {own.pk: [error], other.pk: [error]})
    mending.discard(debits, debits.rows, "By mistake", by=PROGRAM)
    quoting = ErrorEntry.objects.filter(english_cause__contains=payer)
    assert quoting.count() == 2
    erase(debits, debits.rows.filter(pk=own.pk), "A letter", by=PROGRAM)
    assert not quoting.exists()
