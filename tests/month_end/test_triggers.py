"""Jobs that follow jobs and events, and deadlines."""

from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from batchjobs.api import After, Alerts, BatchHeader, OnEvent, Recurrence, control_job, raise_event, run_job_now
from batchjobs.engine.lifecycle import deadlines
from batchjobs.jobs.names import find
from batchjobs.models import ActivePeriod, Alert, JobDeadline
from batchjobs.testing import run_job, run_task, sync_jobs
from tests.builders import command, job_of, marks
from tests.month_end.jobs import MonthForm, in_code, named, pending
from tests.processes import in_thread, until, until_blocked

pytestmark = pytest.mark.django_db
HOUR = timedelta(hours=1)


def test_after_fires_once_when_each_has_had_a_run_since_it_last_fired():
    named("a"), named("b"), named("end", triggers=[After("a", "b")])
    fired = []
    for name in "aabbab":
        run = run_job(name)
        fired.append(len(pending("end")))
        if len(fired) == 3:
            assert pending("end")[0].cause == f"After run {find('a').last_run_id} of “A” and run {run.pk} of “B”"
    assert fired == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("condition", "fired"), [("finished", [0, 1]), ("error", [1, 1]), ("finished_or_error", [1, 1])]
)
def test_a_run_that_fails_and_is_resumed_counts_once_and_a_canceled_one_never(condition, fired):
    named("a", "shop.fail_until", {"attempt": 2}), named("end", triggers=[After("a", condition=condition)])
    control_job("run", "a"), control_job("cancel", "a")
    assert not pending("end")
    run_job("a")
    after_failure = len(pending("end"))
    control_job("resume", "a")
    assert (run_job("a").status, [after_failure, len(pending("end"))]) == ("ended", fired)


def test_two_jobs_that_finish_together_fire_their_follower_once(transactional_db):
    named("a"), named("b"), named("end", triggers=[After("a", "b")])
    with transaction.atomic():
        run_job("a")
        other = in_thread(run_job, "b")
        until_blocked()
    other.result()
    assert len(pending("end")) == 1


def test_a_trigger_that_stays_keeps_what_it_has_counted():
    named("a"), named("b"), named("end", triggers=[After("a", "b")])
    run_job("a")
    header = BatchHeader.load("end")
    header.triggers.append(OnEvent("file"))
    header.save()
    run_job("b")
    assert len(pending("end")) == 1


@pytest.mark.parametrize("source", ["a", "c"])
def test_a_circle_of_triggers_is_refused(source):
    named("a"), named("b", triggers=[After("a")]), named("c", triggers=[After("b")])
    header = BatchHeader.load("a")
    header.triggers = [After(source)]
    with pytest.raises(ValidationError, match="would form a circle"):
        header.save()


def test_two_changes_at_once_cannot_each_close_half_of_a_circle(transactional_db):
    def follow(name, source):
        header = BatchHeader.load(name)
        header.triggers = [After(source)]
        header.save()

    named("a"), named("b")
    with transaction.atomic():
        follow("a", "b")
        other = in_thread(follow, "b", "a")
        until_blocked()
    assert "would form a circle" in str(other.exception())


def test_an_event_reaches_each_job_once_for_its_key_with_the_parameters_that_it_knows():
    in_code("a", "shop.show_params", form=MonthForm, triggers=[OnEvent("file"), OnEvent("other")])
    in_code("b", "shop.show_params", triggers=[OnEvent("file")])
    sync_jobs()
    first = raise_event("file", {"month": "2026-02-01", "bank": "X"}, key="7")
    assert (raise_event("file", key="7"), len(first), len(raise_event("other", key="7"))) == (first, 2, 1)
    run_job("a"), run_job("b")
    assert marks() == ["month=datetime.date(2026, 2, 1) final=False", "bank='X' month='2026-02-01'"]
    assert command("batch_event", "unheard") == "No job waits for the event unheard.\n"


def test_a_trigger_heeds_the_active_period_and_run_now_does_not(worker):
    now = timezone.localtime()
    ActivePeriod.objects.create(name="Later", start=(now + HOUR).time(), end=(now + 2 * HOUR).time())
    job = named("a", "shop.show_params", triggers=[OnEvent("file")], active_period="Later")
    raise_event("file", {"n": 1}), run_job_now(job, {"n": 2})
    worker.drain()
    assert (marks(), find(job).status, find(job).due_at > now) == (["n=2"], "waiting", True)


def test_a_job_that_gets_a_trigger_no_longer_starts_at_once_and_clean_up_spares_its_source():
    source, job = job_of("shop.noop"), job_of("shop.noop")
    header = BatchHeader.load(job.pk)
    header.triggers = [After(source)]
    assert header.save().due_at is None
    run_job(source), run_job(job)
    run_task("batchjobs.clean_up", params={"days": 0})
    assert (find(source).runs.count(), find(job).requests.count()) == (0, 0)


def let_pass(hours=1):
    """So many hourly deadlines."""
    stored = JobDeadline.objects.get()
    JobDeadline.objects.update(start=stored.start - 100 * HOUR, due_at=stored.due_at - hours * HOUR)


def hourly(task="shop.noop", params=None, **attributes):
    return named("a", task, params, deadline=Recurrence(unit="hour", start=timezone.now() + HOUR / 2), **attributes)


def test_a_missed_deadline_raises_one_alert_for_everyone_if_nobody_has_asked():
    run_job(hourly("shop.mark", {"fail": True}))
    deadlines.alert_on_missed()
    assert not Alert.objects.exists()
    let_pass()
    deadlines.alert_on_missed(), deadlines.alert_on_missed()
    assert list(Alert.objects.values_list("kind", "user", "subject")) == [
        ("deadline", None, "“A” has missed its deadline")
    ]


def test_a_run_meets_the_next_deadline_and_no_later_one(signers):
    run_job(hourly(alerts=Alerts(user=signers[0])))
    let_pass()
    deadlines.alert_on_missed()
    assert not Alert.objects.exists()
    let_pass()
    deadlines.alert_on_missed()
    assert Alert.objects.get().user == signers[0]


def test_deadlines_that_passed_while_no_server_looked_are_missed_all_the_same():
    job = hourly()
    let_pass()
    run_job(job)
    assert (Alert.objects.count(), JobDeadline.objects.get().is_met) == (1, True)
    Alert.objects.all().delete()
    let_pass(3)
    deadlines.alert_on_missed()
    assert Alert.objects.count() == 1


def test_a_run_from_just_before_a_deadline_was_set_counts():
    run_job(named("a"))
    header = BatchHeader.load("a")
    header.deadline = Recurrence(unit="hour", start=timezone.now() + HOUR / 2)
    assert header.save().deadline.is_met


def test_servers_follow_a_chain_with_no_poll_and_judge_a_deadline(servers):
    named("a", triggers=[OnEvent("file")]), named("b", triggers=[OnEvent("file")])
    named("end", "shop.mark", triggers=[After("a", "b")])
    named("never", deadline=Recurrence(unit="day", start=timezone.now() + timedelta(seconds=2)))
    servers.start(POLL_SECONDS="3600")
    for number in range(1, 6):
        raise_event("file")
        until(lambda: len(marks()) == number)  # noqa: B023 (it is called at once)
    assert until(Alert.objects.first).job.name == "never"
    assert find("end").runs.count() == 5
