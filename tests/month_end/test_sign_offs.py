"""A task that waits for a person."""

import importlib

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import transaction

from batchjobs.api import BatchHeader, control_job, job_status, run_job_now
from batchjobs.jobs.names import find
from batchjobs.models import Alert, RunFile, TaskRun
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.server import registration
from batchjobs.testing import run_job, sign_off, sync_jobs
from tests.builders import command, statuses
from tests.month_end.jobs import pending, signed
from tests.processes import in_thread, until_blocked

pytestmark = pytest.mark.django_db


def test_it_waits_with_no_thread_until_a_member_approves(signers, worker, mailoutbox):
    run_job_now(job := signed())
    worker.drain()
    assert statuses(job) == {"Balance": "ended", "Sign": "waiting", "Report": "waiting", "Mend": "waiting"}
    assert not (TaskRun.objects.exclude(worker_id=None) or registration.has_work(worker.server) or broken_guarantees())
    assert "waits for a member of “Signers”" in command("batch_status", "signed")
    assert [alert.user for alert in Alert.objects.filter(deliveries__channel="mail").order_by("user")] == signers
    command("batch_control", "approve", "signed", "--task", "Sign", "--user", "bob", "--comment", "Fine")
    worker.drain()
    assert statuses(job) == {"Balance": "ended", "Sign": "ended", "Report": "ended", "Mend": "did_not_run"}
    [[caption, decision]] = job_status(job)["tasks"][2]["result"]
    assert (job.status, caption, decision["by"], decision["comment"]) == ("ended", "Sign", "bob", "Fine")
    assert not Alert.objects.filter(read_at=None)


def test_rejecting_is_an_error_that_tasks_can_depend_on_and_a_resume_asks_again(signers):
    run_job(job := signed())
    run = sign_off(job, signers[0], approve=False, comment="Too low")
    assert (run.status, run.failures().get().reason) == ("error", "Rejected by ann: Too low")
    assert (statuses(job)["Report"], statuses(job)["Mend"]) == ("did_not_run", "ended")
    control_job("resume", job)
    assert (run_job(job).status, Alert.objects.filter(read_at=None).count()) == ("executing", 2)
    assert sign_off(job, signers[1]).status == "ended"
    assert list(job.events.filter(action__in=["approve", "reject"]).values_list("actor", flat=True)) == ["bob", "ann"]


@pytest.mark.parametrize(
    ("user", "said"),
    [
        ("ann", "requested this run"),
        ("bob", "not an active member"),
        ("root", "not an active member"),
        ("nobody", "no user nobody"),
        ("", "takes the user"),
    ],
)
def test_only_another_active_member_can_approve(signers, user, said):
    signers[0].user_permissions.add(Permission.objects.get(codename="control_batchjob"))
    User.objects.filter(username="bob").update(is_active=False)
    User.objects.create_superuser("root")
    job = signed()
    command("batch_run", "signed", "--user", "ann")
    run_job(job)
    assert (Alert.objects.get().user, "no member who could approve" in Alert.objects.get().message) == (None, True)
    with pytest.raises(CommandError, match=said):
        command("batch_control", "approve", "signed", "--user", user)
    assert statuses(job)["Sign"] == "waiting"


def test_whoever_started_a_one_off_job_cannot_approve_it(signers):
    header = BatchHeader("Mine", run_by=signers[0])
    header.add_approval("Sign", group="Signers")
    run_job(job := header.save())
    with pytest.raises(ValidationError, match="run-by user"):
        sign_off(job, signers[0])


def test_a_group_that_does_not_exist_is_refused_at_once():
    with pytest.raises(ValidationError, match="no group of users named “Signers”"):
        signed()


def test_of_two_decisions_at_once_the_first_holds(transactional_db, signers):
    run_job(job := signed())
    with transaction.atomic():
        control_job("reject", job, by=signers[0], comment="No")
        other = in_thread(control_job, "approve", job, by=signers[1])
        until_blocked()
    assert ("Rejected by ann" in str(other.exception()), statuses(job)["Sign"]) == (True, "error")


def test_a_cancel_ends_the_wait_and_releases_the_next_request(signers):
    run_job(job := signed())
    run_job_now(job)
    run = find(job).last_run
    control_job("cancel", job)
    with pytest.raises(ValidationError, match="Waiting now: none"):
        sign_off(job, signers[0])
    assert (job.runs.get().status, run_job(job) != run, pending(job)) == ("canceled", True, [])


def test_a_later_parent_does_not_make_it_ask_again(signers):
    header = BatchHeader("Either")
    sign = header.add_approval("Sign", group="Signers", constraint="any")
    first, later = header.add_task("shop.noop"), header.add_task("shop.noop")
    for task, parent in ((sign, first), (later, first), (sign, later)):
        header.add_dependency(task, parent)
    assert run_job(header.save()).tasks.get(caption="Sign").attempt == 1


def test_the_kit_runs_the_demos_month_end_and_signs_it_off(signers):
    month_end = importlib.reload(importlib.import_module("batchproject.demo.month_end"))
    Group.objects.get_or_create(name=month_end.SIGNERS)[0].user_set.add(signers[0])
    sync_jobs()
    run_job("close-payables", date="2026-03-31"), run_job("close-warehouses")
    assert (len(pending("month-end")), run_job("month-end").status) == (1, "executing")
    run = sign_off("month-end", signers[0], comment="Looks right")
    assert RunFile.of_run(run.pk).last().name == "report-2026-03.txt"
    assert (run.status, b"comment: Looks right" in bytes(RunFile.of_run(run.pk).last().data)) == ("ended", True)
