"""What tasks return and attach."""

from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from batchjobs.api import BatchHeader, batch_task, job_status
from batchjobs.models import RunFile
from batchjobs.tasks.history.runs import delete_runs
from batchjobs.testing import run_job, run_task
from tests.builders import job_of

pytestmark = pytest.mark.django_db
ODD = {
    "money": {"sum": Decimal("1.10"), "day": date(2026, 3, 1)},
    "object": object(),
    "nan": float("nan"),
    "nul": "a\0b",
    "surrogate": "\ud800",
    "large": "x" * 2**20,
}


@batch_task(listed=False)
def give_odd(ctx, which):
    return ODD[which]


@batch_task(atomic=False, listed=False)
def attach_in_steps(ctx, fail):
    ctx.attach("before.txt", "1")
    with suppress(ValueError), ctx.checkpoint(1):
        ctx.attach("undone.txt", "2")
        raise ValueError
    with ctx.checkpoint(2):
        ctx.attach("inside.txt", "draft")
        ctx.attach("inside.txt", b"3")
    ctx.attach("after.txt", "4")
    if fail:
        raise ValueError


def test_a_dependant_reads_its_parents_results_and_those_of_their_families():
    header = BatchHeader("Sums")
    grandchildren = {"children": [["shop.give", {"value": 3}]]}
    children = [["shop.give", {"value": 2}], ["shop.spawn", grandchildren]]
    parents = [
        header.add_task("shop.spawn", params={"children": children}),
        header.add_task("shop.give", params={"value": [1]}),
    ]
    header.add_task("shop.give", params={"value": "unrelated"})
    last = header.add_task("shop.collect")
    for parent in parents:
        header.add_dependency(last, parent)
    run_job(job := header.save())
    assert job_status(job)["tasks"][3]["result"] == [
        ["Spawn", None], ["child 0", 2], ["child 1", None], ["child 0", 3], ["Give", [1]],
    ]  # fmt: skip


def test_amounts_and_dates_are_kept_as_text():
    assert run_task(give_odd, params={"which": "money"}).tasks.get().result == {"sum": "1.10", "day": "2026-03-01"}


@pytest.mark.parametrize("which", sorted(ODD.keys() - {"money"}))
def test_a_value_that_cannot_be_stored_fails_no_task_and_is_logged(which):
    task = run_task(give_odd, params={"which": which}).tasks.get()
    assert (task.status, task.result, "is not kept" in task.log.get().text) == ("ended", None, True)


@pytest.mark.parametrize("fail", [False, True])
def test_a_file_commits_with_its_task_or_checkpoint(fail):
    run_job(atomic := job_of("shop.give", {"value": 1, "file": "one.txt", "fail": fail}))
    assert job_status(atomic)["files"] == ([] if fail else ["one.txt"])
    run = run_job(job_of(attach_in_steps, {"fail": fail}))
    kept = {file.name: bytes(file.data) for file in RunFile.of_run(run.pk)}
    assert kept == {"before.txt": b"1", "inside.txt": b"3"} | ({} if fail else {"after.txt": b"4"})


def test_a_file_is_limited_in_size_and_leaves_with_its_run(settings):
    run = run_task("shop.give", params={"value": 1, "file": "../..\\a\r\nb.txt"})
    assert RunFile.objects.get().name == "a__b.txt"
    delete_runs([run.pk])
    settings.BATCHJOBS = settings.BATCHJOBS | {"MAX_ATTACHMENT_MB": 0.001}
    with pytest.raises(ValidationError, match="a file may have 0.001 MB"):
        run_task("shop.give", params={"value": "x" * 1100, "file": "large.txt"})
    assert not RunFile.objects.exists()
