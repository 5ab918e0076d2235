import random

import pytest
from django.core.exceptions import ValidationError

from batchjobs.api import BatchHeader, Canceled, Condition, Constraint, batch_task, control_job
from batchjobs.models import BatchTask, TaskRun
from batchjobs.testing import run_job, run_task
from tests.builders import job_of, marks, statuses
from tests.shop.batch_tasks import mark, noop, spawn

pytestmark = pytest.mark.django_db


@batch_task(name="graphs.end_as")
def end_as(ctx, status, family=()):
    for child in family:
        ctx.header.add_runtime_task(end_as, params=child, caption="member")
    if status == "canceled":
        raise Canceled
    if status == "error":
        raise ValueError("as planned")


def family_status(plan):
    """The model: a task that fails or is canceled adds nothing, and otherwise the worst of its family counts."""
    if plan["status"] != "ended":
        return plan["status"]
    found = {family_status(child) for child in plan["family"]}
    return next((status for status in ("error", "canceled") if status in found), "ended")


def random_plan(chance, depth=0):
    family = [random_plan(chance, depth + 1) for _ in range(chance.choice([0, 0, 1, 2]) * (depth < 2))]
    return {"status": chance.choices(["ended", "error", "canceled"], [7, 2, 1])[0], "family": family}


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_end_as_a_simple_model_says(seed):
    chance, header = random.Random(seed), BatchHeader("Random")
    accepts = {"finished": {"ended"}, "error": {"error"}, "finished_or_error": {"ended", "error"}}
    handles, seen_by_dependants, expected, fails = [], [], {}, False
    for number in range(chance.randint(1, 9)):
        plan, needs_any, ignored = random_plan(chance), chance.random() < 0.4, chance.random() < 0.3
        constraint = Constraint.ANY if needs_any else Constraint.ALL
        task = header.add_task(end_as, params=plan, caption=f"T{number}", constraint=constraint, ignore_failure=ignored)
        met = []
        for parent in chance.sample(range(number), min(number, chance.randint(0, 3))):
            condition = chance.choice(list(accepts))
            header.add_dependency(task, handles[parent], condition)
            met.append(seen_by_dependants[parent] in accepts[condition])
        runs = not met or (any if needs_any else all)(met)
        handles.append(task)
        seen_by_dependants.append(family_status(plan) if runs else "did_not_run")
        expected[f"T{number}"] = plan["status"] if runs else "did_not_run"
        fails |= seen_by_dependants[-1] == "error" and not ignored
    job = header.save()
    assert (run_job(job).status == "error") == fails
    assert {caption: status for caption, status in statuses(job).items() if caption != "member"} == expected


@pytest.mark.parametrize("condition", Condition.values)
@pytest.mark.parametrize("parent", ["ended", "error", "canceled", "did_not_run"])
def test_every_pair_of_condition_and_outcome_is_defined(condition, parent):
    header = BatchHeader("Pair")
    first = header.add_task(end_as, params={"status": parent})
    if parent == "did_not_run":
        header.add_dependency(first, header.add_task(noop), Condition.ERROR)
    header.add_dependency(header.add_task(noop, caption="child"), first, condition)
    run_job(job := header.save())
    runs = (condition, parent) in {
        ("finished", "ended"),
        ("error", "error"),
        ("finished_or_error", "ended"),
        ("finished_or_error", "error"),
    }
    assert statuses(job)["child"] == ("ended" if runs else "did_not_run")


def test_dependants_wait_for_the_whole_family_and_the_definition_stays_as_it_was():
    header = BatchHeader("Family")
    grandchild = ["shop.spawn", {"children": [["shop.mark", {"text": "grandchild"}]]}]
    parent = header.add_task(spawn, params={"children": [grandchild]})
    header.add_dependency(header.add_task(mark, params={"text": "after"}), parent)
    job = header.save()
    runs = [run_job(job), run_job(job)]
    assert marks() == ["grandchild", "after"] * 2
    assert [run.tasks.count() for run in runs] == [4, 4]
    assert BatchTask.objects.count() == 2


def test_a_parent_that_rolls_back_adds_no_run_time_tasks():
    run_job(job_of(spawn, {"children": [["shop.noop", {}]], "fail": True}, options={"retries": 1}))
    assert TaskRun.objects.count() == 1


@batch_task(name="graphs.in_batches", atomic=False)
def in_batches(ctx):
    with ctx.checkpoint(1):
        first = ctx.header.add_task(mark, params={"text": "first"})
    with pytest.raises(ZeroDivisionError), ctx.checkpoint(2):
        ctx.header.add_task(mark, params={"text": "rolled back"})
        raise ZeroDivisionError
    third, second = (ctx.header.add_task(mark, params={"text": text}) for text in ("third", "second"))
    ctx.header.add_dependency(third, second)
    ctx.header.add_dependency(second, first)
    ctx.header.save()


def test_run_time_tasks_depend_on_one_another_across_checkpoints():
    run_task(in_batches)
    assert marks() == ["first", "second", "third"]


@batch_task(name="graphs.waits_for_own_family")
def waits_for_own_family(ctx):
    head = ctx.header.add_runtime_task(noop, caption="head")
    ctx.header.add_dependency(ctx.header.add_runtime_task(noop, caption="member", inherit_from=head), head)
    ctx.header.save()


def test_the_cycle_check_knows_about_families():
    with pytest.raises(ValidationError, match="head → member → head|member → head → member"):
        run_task(waits_for_own_family)


def test_resume_reruns_a_failed_run_time_task_and_then_the_familys_dependant():
    header = BatchHeader("Family")
    parent = header.add_task(spawn, params={"children": [["shop.fail_until", {"attempt": 2}], ["shop.mark", {}]]})
    header.add_dependency(header.add_task(mark, params={"text": "after"}), parent)
    run_job(job := header.save())
    assert marks() == ["done"]
    control_job("resume", job.pk)
    assert run_job(job).status == "ended"
    assert marks() == ["done", "attempt 2", "after"]
