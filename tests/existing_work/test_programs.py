"""Commands and programs as tasks, and what tasks print."""

import sys

import psutil
import pytest
from django.core.exceptions import ValidationError

from batchjobs.api import BatchHeader, control_job, run_job_now
from batchjobs.jobs.defining import editing
from batchjobs.kit.actors import Actor
from batchjobs.models import AuditEntry, BatchJob, LogLine, TaskRun
from batchjobs.testing import run_job, run_task
from tests.builders import marks
from tests.processes import until


def program(*arguments, **settings):
    (header := BatchHeader("Program")).add_program(list(arguments), **settings)
    return header.save()


def log():
    return list(LogLine.objects.order_by("pk").values_list("text", flat=True))


@pytest.mark.parametrize(("status", "outcome"), [(0, "ended"), (3, "error")])
def test_a_command_runs_as_under_cron(worker, status, outcome):
    (header := BatchHeader("Old")).add_command("old_script", "for {business_date:%d.%m.}", "--status", status)
    run_job_now(header.save(), date="2026-03-14")
    worker.drain()
    assert (TaskRun.objects.get().status, marks(), log()) == (outcome, ["for 14.03."], ["In a transaction: False"])


def test_in_a_tests_transaction_a_command_sees_the_tests_rows(db):
    (header := BatchHeader("Old")).add_command("old_script", "x")
    assert (run_job(header.save()).status, marks(), log()) == ("ended", ["x"], ["In a transaction: True"])


def test_a_program_gets_its_arguments_as_they_are_with_the_date(db, tmp_path):
    script = 'printf "%s\\n" "$1" "$2" "$BATCH_BUSINESS_DATE" "$COLOUR" "$PWD"; printf "\\377\\0"'
    job = program("sh", "-c", script, "sh", "$(id); {x}", "{business_date}", cwd=tmp_path, env={"COLOUR": "red"})
    assert run_job(job, date="2026-03-14").status == "ended"
    assert log()[:5] == ["$(id); {x}", "2026-03-14", "2026-03-14", "red", str(tmp_path)]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["sh", "-c", "seq 9; echo No rates >&2; exit 3"], "6\n7\n8\n9\nNo rates\n(It exited with the status 3.)"),
        (["sh", "-c", "kill -KILL $$"], "(It was ended: Killed.)"),
        (["no-such-program"], "It cannot be started: [Errno 2] No such file or directory: 'no-such-program'"),
    ],
)
def test_the_last_lines_of_a_failure_are_its_reason(db, arguments, reason):
    assert run_job(program(*arguments)).tasks.get().reason == reason


def test_a_shell_line_is_refused():
    with pytest.raises(ValidationError, match="is a list"):
        BatchHeader("Program").add_program("rm -r tmp")


@pytest.mark.parametrize(
    ("lines", "middle"), [(1000, []), (1001, ["[1 line left out]"]), (50_000, ["[49,000 lines left out]"])]
)
def test_the_log_keeps_the_beginning_and_the_end(db, lines, middle):
    run_job(program("seq", lines))
    assert log() == [*map(str, range(1, 501)), *middle, *map(str, range(lines - 499, lines + 1))]


def test_an_endless_line_is_cut(db):
    run_job(program(sys.executable, "-c", "print('x' * 3_000_000); print('end')"))
    assert [len(line) <= 2000 for line in log()] == [True, True]


def test_print_and_logging_reach_the_log_of_any_task(db):
    before = sys.stdout
    run_task("shop.chatter")
    assert log() == ["printed twice", "and more", "to errors", "INFO informed", "WARNING warned 1", "logged"]
    assert sys.stdout is before


def is_gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("how", "status"), [("cancel", "canceled"), ("timeout", "error"), ("kill", None)])
def test_no_process_of_the_group_outlives_its_task(servers, how, status):
    servers.start()
    job = program("sh", "-c", "(sleep 100 & echo $!); sleep 100", timeout=2 if how == "timeout" else None)
    orphan = int(until(log)[0])
    assert not is_gone(orphan)
    if how == "cancel":
        control_job("cancel", job)
    elif how == "kill":
        psutil.Process(TaskRun.objects.get().attempts.get().pid).kill()
    until(lambda: is_gone(orphan))
    until(lambda: status in (None, TaskRun.objects.get().status))
    if how == "kill":
        control_job("cancel", job)


def test_nobody_chooses_a_program_through_the_admin(admin_client, admin_user, tab_of):
    job, by = program("true", env={"PGPASSWORD": "hush"}), Actor.of(admin_user)
    jobs, task = "/admin/batchjobs/batchjob/", job.tasks.get()
    sent = {"params-arguments": '["id"]', "arguments": "id", "constraint": "all", "caption": "Mine"}
    for url in (f"{jobs}add/", f"{jobs}{job.pk}/tasks/add/"):
        for name in ("batchjobs.program", "batchjobs.command"):
            admin_client.post(f"{url}?task={name}", sent)
    admin_client.post(f"{jobs}{job.pk}/tasks/{task.pk}/", sent), admin_client.post(f"{jobs}{job.pk}/control/copy/")
    assert (BatchJob.objects.count(), job.tasks.get().caption, job.tasks.get().params) == (1, "Mine", task.params)
    with pytest.raises(ValidationError, match="only code"), editing.changing(job.pk, by=by) as definition:
        definition.tasks[task.pk]["params"] = {"arguments": ["id"]}
    run = run_job(job)
    pages = [f"{jobs}{job.pk}/change/", f"/admin/batchjobs/taskrun/{run.tasks.get().pk}/change/"]
    shown = "".join(admin_client.get(page).text for page in pages) + str(list(AuditEntry.objects.values()))
    assert ("PGPASSWORD" in shown, "hush" in shown) == (True, False)
