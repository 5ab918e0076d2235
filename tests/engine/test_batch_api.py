from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import translation

from batchjobs.api import BatchHeader, Condition, Recurrence, control_job
from batchjobs.models import Attempt, BatchJob, BatchTask, LogLine, TaskRun
from batchjobs.tasks import params, registry
from batchjobs.testing import run_job, run_task
from tests.builders import job_of, marks, statuses
from tests.shop.batch_tasks import close, mark, noop
from tests.shop.models import Account

pytestmark = pytest.mark.django_db


def test_a_form_is_the_contract_and_its_values_arrive_typed():
    account, user = Account.objects.create(name="cash"), User.objects.create(username="ann")
    job = job_of(close, {"account": account, "day": date(2026, 3, 1)}, run_by=user)
    assert job.status == "waiting"
    assert job.tasks.get().params == {"account": account.pk, "day": "2026-03-01"}
    run_job(job)
    assert marks() == ["cash datetime.date(2026, 3, 1) Decimal('9.50') by ann"]


def test_parameters_are_cleaned_again_on_every_attempt():
    account = Account.objects.create(name="cash")
    job = job_of(close, {"account": account})
    account.delete()
    assert run_job(job).status == "error"
    assert "account" in TaskRun.objects.get().reason


def test_removing_the_run_by_user_neither_deletes_nor_breaks_the_job():
    user = User.objects.create(username="ann")
    job = job_of(close, {"account": Account.objects.create(name="cash")}, run_by=user, owner=user)
    user.delete()
    assert run_job(job).status == "ended"
    assert marks()[0].endswith("by None")


@pytest.mark.parametrize(
    ("task", "params", "header", "named"),
    [
        ("shop.missing", {}, {}, "shop.missing"),
        (print, {}, {}, "not a registered task"),
        (close, {"account": 999}, {}, "account"),
        (close, {"acount": 1}, {}, "acount"),
        (close, {"account": 1, "day": 5}, {}, "day"),
        (mark, {"colour": "red"}, {}, "colour"),
        (mark, {"text": Decimal(1)}, {}, "plain JSON"),
        (mark, {"text": float("nan")}, {}, "plain JSON"),
        (mark, {"text": "a\0b"}, {}, "plain JSON"),
        (noop, {}, {"priority": "urgent"}, "urgent"),
        (noop, {}, {"start": datetime(2026, 1, 1)}, "time zone"),
        (noop, {}, {"active_period": "Nights"}, "Nights"),
        (noop, {}, {"group": "a,b"}, "commas"),
    ],
)
def test_bad_input_is_refused_by_name_and_stores_nothing(task, params, header, named):
    with pytest.raises(ValidationError, match=named):
        job_of(task, params, **header)
    assert not BatchJob.objects.exists()


def test_a_cycle_is_refused_with_its_path():
    header = BatchHeader("Loop")
    a, b, c = (header.add_task(noop, caption=name) for name in "ABC")
    for task, parent in ((a, b), (b, c), (c, a)):
        header.add_dependency(task, parent)
    with pytest.raises(ValidationError, match="A → B → C → A"):
        header.save()
    assert not BatchTask.objects.exists()


def test_a_dependency_on_another_jobs_task_is_refused():
    header = BatchHeader("Ours")
    header.add_dependency(header.add_task(noop), BatchHeader("Theirs").add_task(noop, caption="Stranger"))
    with pytest.raises(ValidationError, match="“Stranger” is not a task of this job"):
        header.save()


def test_a_job_exists_only_if_the_saving_transaction_commits_and_can_be_saved_again():
    (header := BatchHeader("Twice")).add_task(noop)
    with transaction.atomic():
        header.save()
        transaction.set_rollback(True)
    assert not BatchJob.objects.exists()
    assert header.save() == BatchJob.objects.get()


def test_a_form_sees_its_data_when_it_is_built_and_reads_it_in_no_locale(settings):
    class RateForm(forms.Form):
        rate = forms.DecimalField(localize=True)
        country = forms.CharField()

        def __init__(self, data=None):
            super().__init__(data)
            self.fields["city"] = forms.ChoiceField(choices=[("Bonn", "Bonn")] * (self.data.get("country") == "DE"))

    settings.USE_THOUSAND_SEPARATOR, given = True, {"rate": Decimal("1.250"), "country": "DE", "city": "Bonn"}
    with translation.override("de"):
        assert params.clean(RateForm, params.to_json(RateForm, given)) == given


def test_a_loaded_job_can_be_changed_and_keeps_what_was_not():
    header = BatchHeader("Nightly", group="nights", priority="high", serial_key="ledger")
    first, second = (
        header.add_task(mark, params={"fail": True}, caption="first"),
        header.add_task(noop, caption="second"),
    )
    header.add_dependency(second, first, Condition.ERROR)
    header.recurrence = Recurrence(unit="week", weekdays=["mon"], time_zone="Europe/Berlin")
    job = header.save()
    loaded = BatchHeader.load(job.pk)
    loaded.add_dependency(loaded.add_task(noop, caption="third"), loaded.tasks[0])
    saved = loaded.save()
    assert (saved.pk, saved.due_at, saved.group.name, saved.priority) == (job.pk, job.due_at, "nights", 15)
    run_job(job)
    assert statuses(job) == {"first": "error", "second": "ended", "third": "did_not_run"}
    assert TaskRun.objects.get(caption="third").reason == "It needs “first” to finish, which failed."


def test_tasks_and_dependencies_can_be_removed():
    header = BatchHeader("Shrinking")
    first, second, third = (header.add_task(noop, caption=name) for name in ("first", "second", "third"))
    header.add_dependency(second, first)
    header.add_dependency(third, second, Condition.ERROR)
    header.save()
    header.remove_task(first)
    header.remove_dependency(third, second)
    run_job(job := header.save())
    assert statuses(job) == {"second": "ended", "third": "ended"}


def test_saving_a_finished_job_again_does_not_run_it_again():
    job = job_of(noop)
    run_job(job)
    assert BatchHeader.load(job.pk).save().status == "ended"


def test_retries_roll_back_and_keep_their_log_key_and_traceback():
    run = run_job(job_of("shop.fail_until", {"attempt": 3}, options={"retries": 2}))
    assert (run.status, marks()) == ("ended", ["attempt 3"])
    lines = list(LogLine.objects.order_by("id").values_list("text", flat=True))
    assert [line[:9] for line in lines] == ["attempt 1", "attempt 2", "attempt 3"]
    assert len({line[9:] for line in lines}) == 1
    first = Attempt.objects.get(number=1)
    assert (first.outcome, first.message) == ("error", "ValueError: not yet")
    assert "fail_until" in first.traceback
    run_job(run.job)
    assert LogLine.objects.latest("id").text[9:] != lines[0][9:]


def test_an_error_is_retried_only_as_often_as_the_task_asks():
    assert run_job(job_of("shop.fail_until", {"attempt": 3}, options={"retries": 1})).status == "error"
    assert Attempt.objects.count() == 2


def test_resume_goes_on_from_the_checkpoint_and_repeats_nothing_that_ended():
    header = BatchHeader("Steps")
    before = header.add_task(mark, params={"text": "before"}, caption="before")
    steps = header.add_task("shop.steps", params={"count": 3, "fail_at": 1}, caption="steps")
    header.add_dependency(steps, before)
    header.add_dependency(header.add_task(mark, params={"text": "after"}, caption="after"), steps)
    job = header.save()
    assert run_job(job).status == "error"
    control_job("resume", job.pk)
    assert run_job(job).status == "ended"
    assert marks() == ["before", "step 0", "step 1", "step 2", "after"]


def test_a_task_whose_code_is_gone_ends_in_error_and_harms_no_other(monkeypatch):
    header = BatchHeader("Old")
    header.add_task(noop, caption="gone", retries=3)
    header.add_task(mark, caption="kept")
    job = header.save()
    monkeypatch.delitem(registry.tasks, "shop.noop")
    run_job(job)
    assert statuses(job) == {"gone": "error", "kept": "ended"}


def test_the_test_kit_raises_what_the_task_raised():
    with pytest.raises(ValueError, match="it failed"):
        run_task(mark, params={"text": "it", "fail": True})
    assert marks() == []


def test_a_timeout_may_be_given_in_seconds():
    assert job_of(noop, options={"timeout": 90}).tasks.get().timeout == timedelta(seconds=90)
