"""Tasks that are coroutines, tasks with annotations, and tasks whose code changes in a deploy."""

from datetime import date
from decimal import Decimal
from typing import Literal
from uuid import UUID

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError

from batchjobs.api import batch_task, run_job_now
from batchjobs.engine.attempts.other_code import our_code
from batchjobs.models import BatchJob, BatchServer, Condition, RunFile, TaskRun
from batchjobs.server import registration
from batchjobs.tasks import registry
from batchjobs.testing import run_job, run_task
from staging.kinds import kinds
from tests.builders import command, job_of, marks
from tests.shop.models import Account, Mark


@pytest.mark.parametrize(("fail", "written", "tasks"), [(False, ["a 14", "b 14"], 2), (True, [], 1)])
def test_a_coroutines_writes_commit_or_roll_back_with_it(worker, fail, written, tasks):
    run_job_now(job_of("shop.gather_marks", {"fail": fail}), date="2026-03-14")
    worker.drain()
    task = TaskRun.objects.earliest("pk")
    assert (sorted(marks()), TaskRun.objects.count(), RunFile.objects.count()) == (written, tasks, tasks - 1)
    assert (task.log.get().text, task.result) == ("[] {} False None", None if fail else 2)


def test_a_coroutine_has_checkpoints(db):
    assert run_job(job_of("shop.async_steps", options={"retries": 1})).status == "ended"
    assert marks() == ["first", "second of attempt 2"]


def test_a_write_that_would_outlive_a_rollback_is_refused(transactional_db):
    assert "async def" in run_job(job_of("shop.own_loop")).tasks.get().reason
    assert marks() == []


@pytest.fixture
def close(db):
    @batch_task(name="close")
    def close(
        ctx, month: date, account: "Account | None" = None, limit: Decimal = Decimal("9.5"), recount: bool = True
    ):
        return repr((month, account and account.name, limit, recount))

    return close


def test_annotations_check_and_convert_parameters(close):
    given = {"month": date(2026, 3, 31), "account": Account.objects.create(name="Cash")}
    assert run_task(close, params=given).tasks.get().result == repr((given["month"], "Cash", Decimal("9.5"), True))
    for wrong in ({}, {"month": "soon"}, given | {"recount": "no"}, given | {"other": 1}, given | {"account": 0}):
        with pytest.raises(ValidationError):
            close.enqueue(wrong)


def test_what_a_form_would_change_or_cannot_check_is_left_as_it_was(db):
    @batch_task(name="mixed")
    def mixed(
        ctx: "Mark.Unknown", text: str, rows: dict, key: UUID | None, how: Literal["a", 1], on: Condition, n: int = None
    ):
        return repr((text, rows, key, how, on, n))

    given = {"text": " ", "rows": {"a": []}, "key": UUID(int=1), "how": 1, "on": Condition.ERROR}
    assert run_task(mixed, params=given).tasks.get().result == repr((*given.values(), None))
    assert mixed.form is None


def test_empty_values_and_the_order_of_records_are_kept(db):
    @batch_task(name="empty")
    def empty(
        ctx, day: date, recount: bool | None, note: str | None, text: str, none: list[Account], some: list[Account]
    ):
        return [recount, note, text, none, [account.name for account in some]]

    some = [Account.objects.create(name=name) for name in "ab"][::-1]
    given = {"day": date(2026, 3, 1), "recount": None, "note": "", "text": "", "none": [], "some": some}
    assert run_task(empty, params=given).tasks.get().result == [None, "", "", [], ["b", "a"]]


def test_annotations_give_a_dialog(close, tab_of):
    page = tab_of("Batch operator")("/admin/batchjobs/batchjob/add/?task=close")
    page.press("Save job", **{"params-month": "31.03.2026", "params-limit": "850,50", "params-recount": False})
    result = run_job(BatchJob.objects.get()).tasks.get().result
    assert result == repr((date(2026, 3, 31), None, Decimal("850.50"), False))


def test_a_stored_job_runs_under_a_former_name_and_the_check_knows(db):
    job = batch_task(name="billing.old")(lambda ctx: 1).enqueue()
    del registry.tasks["billing.old"]
    with pytest.raises(CommandError, match="billing.old"):
        command("batch_sync", "--check")
    batch_task(name="billing.new", former_names=["billing.old"])(lambda ctx: 2)
    command("batch_sync", "--check")
    assert run_job(job).tasks.get().result == 2


@pytest.mark.parametrize(
    ("name", "params"),
    [("shop.mark", {"renamed": 1}), ("staging.post", {"kind": "new"}), ("", None)],
)
def test_what_this_code_does_not_accept_is_left_to_a_server_with_other_code(worker, name, params):
    if params is None:
        batch_task(name=(name := "of-a-kind"))(lambda ctx: kinds["new"])
    job_of("shop.noop").tasks.update(name=name, params=params or {})
    newer = registration.register("newer", 1, [])
    BatchServer.objects.filter(pk=newer.pk).update(code="other")
    worker.drain()
    assert list(TaskRun.objects.values_list("status", "attempt", "refused_by")) == [("ready", 1, our_code())]
    registration.mark_stopped(newer)
    worker.report_in(), worker.drain()
    assert TaskRun.objects.get().status == "error"


def test_what_both_codes_refuse_fails(worker):
    job_of("shop.mark").tasks.update(params={"renamed": 1})
    BatchServer.objects.filter(pk=registration.register("newer", 1, []).pk).update(code="other")
    worker.drain()
    TaskRun.objects.update(refused_by="other")
    worker.drain()
    assert "renamed" in TaskRun.objects.get(status="error").reason
