"""The engine stores its texts in the project's language, whichever language a task or a reader has."""

from datetime import UTC, datetime

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import translation

from batchjobs.api import BatchHeader, Recurrence
from batchjobs.models import TaskRun
from batchjobs.tasks import registry
from batchjobs.testing import run_task

# Django's own catalogue has this text.
REQUIRED = "This field is required."


@pytest.fixture
def seen():
    """Registers tasks that activate German, and lists the language in which each began."""
    languages = []

    def speak_german(ctx, fails=False):
        languages.append(translation.get_language())
        translation.activate("de")
        transaction.on_commit(lambda: translation.activate("fr"))
        if fails:
            raise ValidationError(translation.gettext_lazy(REQUIRED))

    for name, quick in (("test.plain", False), ("test.quick", True)):
        registry.register(registry.RegisteredTask, speak_german, name=name, quick=quick)
    yield languages
    del registry.tasks["test.plain"], registry.tasks["test.quick"]


@pytest.mark.parametrize("task", ["test.plain", "test.quick"])
def test_a_tasks_language_reaches_neither_its_reason_nor_the_next_task(task, seen, worker, settings):
    header = BatchHeader("Languages")
    for number in range(12):
        header.add_task(task, params={"fails": number == 8})
    header.save()
    worker.drain()
    assert seen == [settings.LANGUAGE_CODE] * 12
    assert TaskRun.objects.get(status="error").reason == REQUIRED
    assert translation.get_language() == settings.LANGUAGE_CODE


def test_the_test_kit_runs_a_task_in_the_projects_language_and_keeps_its_callers(db, seen, settings):
    with translation.override("fr"):
        run_task("test.plain")
        assert (seen, translation.get_language()) == ([settings.LANGUAGE_CODE], "fr")


def test_a_recurrence_names_weekdays_and_months_in_the_readers_language():
    start = datetime(2026, 3, 2, 6, tzinfo=UTC)
    rule = Recurrence(unit="year", nth=-1, weekdays=["mon"], start=start, time_zone="UTC")
    assert rule.describe() == "Every year on the last Monday of March at 06:00 (UTC)."
    with translation.override("de"):
        assert {"Montag", "März"} <= set(rule.describe().split())
        assert "0 6 * * 1" in Recurrence(cron="0 6 * * 1").describe()
